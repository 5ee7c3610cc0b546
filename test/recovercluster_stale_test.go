package test

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// endsAfterSnapshot is the transport of a leader that dies once it has sent a snapshot.
type endsAfterSnapshot struct {
	*raft.InmemTransport
	sent *atomic.Bool
}

func (e endsAfterSnapshot) InstallSnapshot(id raft.ServerID, at raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, content io.Reader) error {
	err := e.InmemTransport.InstallSnapshot(id, at, req, resp, content)
	if err == nil && resp.Success {
		e.DisconnectAll()
		e.sent.Store(true)
	}
	return err
}

// A deposed leader has installed its successor's snapshot, and the others are lost before the next request cuts its tail.
func TestRecoverClusterWorksOnALogThatEndsInAnEarlierTermThanItsSnapshot(t *testing.T) {
	type state interface {
		raft.FSM
		items() []string
	}
	for name, open := range map[string]func(*tome) state{
		"in memory": func(*tome) state { return new(listedFSM) },
		"on disk":   func(disk *tome) state { return openDiskFSM(disk) },
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				var (
					all   []*adopter
					links []*raft.InmemTransport
					sent  atomic.Bool
					disk  = new(tome)
				)
				for _, id := range []string{"a", "b", "c"} {
					a := newAdopter(id)
					link := a.trans.(*raft.InmemTransport)
					a.tune, a.trans, a.snaps = noTrailing, endsAfterSnapshot{link, &sent}, newMoodySnapshots(t).SnapshotStore
					all, links = append(all, a), append(links, link)
				}
				connectAll(links...)
				a := all[0]
				old, b, c := a.lead(t, open(disk)), all[1].start(t, open(new(tome))), all[2].start(t, open(new(tome)))
				must(t, errors.Join(old.Raft().AddVoter("b", "b", 0, 0).Error(), old.Raft().AddVoter("c", "c", 0, 0).Error(), old.Enable(bounded(t))))
				must(t, old.Propose("k1", []byte("first"), 0).Error())
				elapse(time.Second)

				links[0].DisconnectAll()
				links[1].Disconnect("a")
				links[2].Disconnect("a")
				for _, cmd := range numbered("never", 20) {
					old.Propose("", []byte(cmd), 0)
				}
				next := []*raftonce.Node{b, c}[leaderAmong(t, b, c)]
				must(t, next.Propose("k2", []byte("acked"), 0).Error())
				must(t, next.Raft().Snapshot().Error())
				connectAll(links...)
				harness.WaitFor(t, "the snapshot", sent.Load)
				must(t, errors.Join(old.Close(), b.Close(), c.Close()))

				_, a.trans = raft.NewInmemTransport("a")
				must(t, raftonce.RecoverCluster(a.config(), open(disk), a.logs, a.stable, a.snaps, a.trans, voting("a"), a.cfg))
				recovered := open(disk)
				node := a.start(t, recovered)
				elapse(time.Minute)
				if node.Raft().State() != raft.Leader {
					t.Errorf("RecoverCluster has succeeded, and the node is a %v with the voters %v", node.Raft().State(), votersOf(node))
				}
				if got := recovered.items(); len(got) < 2 || !slices.Equal(got[:2], []string{"first", "acked"}) {
					t.Errorf("it has %q", got)
				}
			})
		})
	}
}

type listedFSM struct{ ownFSM }

func (f *listedFSM) items() []string { return f.all() }

// Bare raft has committed entries of an earlier term than its snapshot. A snapshot of them is listed behind that one.
func TestCommandsOfFallenTermsOutlastASnapshot(t *testing.T) {
	for name, snapshot := range map[string]func(*testing.T, *ownStores){
		"of RecoverCluster": func(t *testing.T, s *ownStores) {
			must(t, raftonce.RecoverCluster(s.conf, new(ownFSM), s.log, s.log, s.snapshots, s.transport(), onlyMember, raftonce.AttachConfig{Logger: quiet}))
		},
		"of a running node": func(t *testing.T, s *ownStores) {
			s.conf.TrailingLogs = 0
			must(t, s.log.SetUint64([]byte("CurrentTerm"), 7)) // elections have caught up, so the stores are not refused
			node := s.start(new(ownFSM))
			_ = node.Raft().Snapshot().Error() // refused, unless raft has counted an entry of its new term
			must(t, node.Raft().Barrier(patience).Error())
			must(t, node.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stores := newOwnStores(t)
			must(t, stores.log.SetUint64([]byte("CurrentTerm"), 6))
			bare := func(cmd string) *raft.Raft {
				r, err := raft.NewRaft(stores.conf, new(ownFSM), stores.log, stores.log, stores.snapshots, stores.transport())
				must(t, err)
				<-r.LeaderCh()
				must(t, r.Apply([]byte(cmd), patience).Error())
				return r
			}
			r := bare("before")
			must(t, errors.Join(r.Snapshot().Error(), r.Shutdown().Error()))
			stores.log = raft.NewInmemStore()
			must(t, raft.RecoverCluster(stores.conf, new(ownFSM), emptyLog{stores.log}, stores.log, stores.snapshots, stores.transport(), onlyMember))
			must(t, bare("acked").Shutdown().Error())

			snapshot(t, stores)
			state := new(ownFSM)
			must(t, stores.start(state).Raft().Barrier(patience).Error())
			wantItems(t, &state.list, "before", "acked")
		})
	}
}
