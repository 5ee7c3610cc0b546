package test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

type gaplessLog struct{ raft.LogStore }

func (gaplessLog) IsMonotonic() bool { return true }

func (g gaplessLog) StoreLog(l *raft.Log) error { return g.StoreLogs([]*raft.Log{l}) }

func (g gaplessLog) StoreLogs(logs []*raft.Log) error {
	if last, _ := g.LastIndex(); last != 0 && logs[0].Index != last+1 {
		return fmt.Errorf("%d does not follow %d", logs[0].Index, last)
	}
	return g.LogStore.StoreLogs(logs)
}

func TestProposalsRunOnceThroughCutsTransfersAndSnapshots(t *testing.T) {
	for name, vary := range map[string]func(*adopter, *raft.Config){
		"plain":     func(*adopter, *raft.Config) {},
		"batch":     func(_ *adopter, c *raft.Config) { c.BatchApplyCh = true },
		"protocol2": func(_ *adopter, c *raft.Config) { c.ProtocolVersion = 2 },
		"monotonic": nil, "noprevote": nil, "inmemsnaps": nil,
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				var fsms []*ownFSM
				_, nodes, links := startThree(t, func(a *adopter) raft.FSM {
					a.tune = func(c *raft.Config) {
						c.TrailingLogs, c.SnapshotThreshold, c.SnapshotInterval = 5, 20, time.Second
						if vary != nil {
							vary(a, c)
						}
					}
					switch name {
					case "monotonic":
						a.logs = gaplessLog{endsOnlyLog{a.logs}}
					case "noprevote":
						a.trans = struct{ raft.Transport }{a.trans}
					}
					if name != "inmemsnaps" {
						a.snaps = &rack{newestFirst: true, retain: 2}
					}
					fsms = append(fsms, new(ownFSM))
					return fsms[len(fsms)-1]
				})
				first := nodes[leaderAmong(t, nodes...)]
				must(t, errors.Join(first.Enable(bounded(t)), first.Upgrade(bounded(t))))
				var stop atomic.Bool
				var acked atomic.Int64
				var writers sync.WaitGroup
				for w := range 4 {
					writers.Go(func() {
						for i := 0; !stop.Load(); i++ {
							key := fmt.Sprint(w, "-", i)
							for n := 0; ; n++ {
								err := nodes[n%3].Propose(key, []byte(key), 200*time.Millisecond).Error()
								if err == nil {
									break
								}
								if !slices.Contains([]error{raft.ErrNotLeader, raft.ErrLeadershipLost, raft.ErrEnqueueTimeout, raft.ErrLeadershipTransferInProgress}, err) || n > 3000 {
									t.Errorf("attempt %d: %v", n, err)
									return
								}
								elapse(20 * time.Millisecond)
							}
							acked.Add(1)
							elapse(50 * time.Millisecond)
						}
					})
				}
				for round := range 8 {
					i := leaderAmong(t, nodes...)
					if round%2 == 0 {
						_ = nodes[i].Raft().LeadershipTransfer().Error()
					} else {
						for _, link := range links {
							link.Disconnect(links[i].LocalAddr())
						}
						links[i].DisconnectAll()
						elapse(6 * time.Second)
						connectAll(links...)
					}
					elapse(3 * time.Second)
				}
				stop.Store(true)
				writers.Wait()
				elapse(15 * time.Second)
				for i, f := range fsms {
					must(t, nodes[i].Err())
					if got := f.all(); len(got) != int(acked.Load()) || !slices.Equal(got, fsms[0].all()) {
						t.Errorf("node %d has %d commands; %d were acked", i, len(got), acked.Load())
					}
				}
			})
		})
	}
}

func TestKeysOutliveAFallbackAndARecovery(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		dir := t.TempDir()
		files, err := raft.NewFileSnapshotStore(dir, 3, io.Discard)
		must(t, err)
		a := newAdopter("n1")
		a.snaps = files
		node := a.lead(t, new(ownFSM))
		must(t, node.Enable(bounded(t)))
		for _, key := range []string{"a", "b", "c"} {
			must(t, errors.Join(node.Propose(key, []byte(key), 0).Error(), node.Propose("a", []byte("a"), 0).Error()))
			if elapse(time.Second); key != "c" {
				must(t, node.Raft().Snapshot().Error())
			}
		}
		must(t, node.Close())
		all, _ := files.List()
		must(t, os.WriteFile(filepath.Join(dir, "snapshots", all[0].ID, "state.bin"), []byte("bad"), 0o600))
		var log townLog
		a.cfg.Logger = log.logger()
		for _, recovers := range []bool{false, true, false} {
			if elapse(time.Second); recovers {
				must(t, raftonce.RecoverCluster(a.config(), new(ownFSM), a.logs, a.stable, a.snaps, a.trans, voting("n1"), raftonce.AttachConfig{Logger: quiet}))
			}
			inner := new(ownFSM)
			node = a.lead(t, inner)
			must(t, errors.Join(node.Propose("b", []byte("b"), 0).Error(), node.Propose("c", []byte("c"), 0).Error(), node.Close()))
			wantItems(t, &inner.list, "a", "b", "c")
		}
		if strings.Contains(log.String(), "are lost") {
			t.Fatal(log.String())
		}
	})
}

func TestBareAndAdoptedNodesMixAndGoBack(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		fsms := []*ownFSM{}
		all, nodes, links := startThree(t, func(a *adopter) raft.FSM {
			a.tune = func(c *raft.Config) { c.TrailingLogs = 1 }
			fsms = append(fsms, new(ownFSM))
			return fsms[len(fsms)-1]
		})
		i := leaderAmong(t, nodes...)
		back := (i + 1) % 3
		must(t, nodes[back].Close())
		for _, cmd := range numbered("c", 20) {
			must(t, nodes[i].Propose("", []byte(cmd), 0).Error())
		}
		must(t, nodes[i].Raft().Snapshot().Error())
		connectAll(links...)
		inner := new(ownFSM)
		all[back].startBare(t, inner)
		harness.WaitFor(t, "the bare node", func() bool { return len(inner.all()) == 20 })
	})
}
