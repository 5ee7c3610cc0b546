package test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// fuse lets so many writes through, and fails all after them.
type fuse struct{ left atomic.Int64 }

func (f *fuse) write(do func() error) error {
	if f.left.Add(-1) < 0 {
		return errors.New("the power has gone")
	}
	return do()
}

type fusedLog struct {
	raft.LogStore
	*fuse
}

func (l fusedLog) DeleteRange(a, b uint64) error {
	return l.write(func() error { return l.LogStore.DeleteRange(a, b) })
}

type fusedStable struct {
	raft.StableStore
	*fuse
}

func (s fusedStable) Set(k, v []byte) error {
	return s.write(func() error { return s.StableStore.Set(k, v) })
}

func (s fusedStable) SetUint64(k []byte, v uint64) error {
	return s.write(func() error { return s.StableStore.SetUint64(k, v) })
}

type fusedSnapshots struct {
	raft.SnapshotStore
	*fuse
}

func (s fusedSnapshots) Create(v raft.SnapshotVersion, i, term uint64, c raft.Configuration, at uint64, tr raft.Transport) (sink raft.SnapshotSink, err error) {
	err = s.write(func() error { sink, err = s.SnapshotStore.Create(v, i, term, c, at, tr); return err })
	return sink, err
}

type fusedFSM struct {
	*diskFSM
	*fuse
}

func (f fusedFSM) Commit() error { return f.write(f.diskFSM.Commit) }

func TestRecoverClusterThatIsInterruptedAtAnyWriteIsMendedByAnother(t *testing.T) {
	type state interface {
		raft.FSM
		items() []string
	}
	for _, onDisk := range []bool{false, true} {
		for _, snapshot := range []string{"none", "midway", "at the end"} {
			for writes := range int64(14) {
				t.Run(fmt.Sprint(onDisk, " ", snapshot, " ", writes), func(t *testing.T) {
					onFakeClock(t, func(t *testing.T) {
						open := func(disk *tome) state {
							if onDisk {
								return openDiskFSM(disk)
							}
							return new(listedFSM)
						}
						a, b, disk := newAdopter("a"), newAdopter("b"), new(tome)
						a.snaps = &rack{retain: 2}
						if snapshot == "none" { // Enable takes one, to try a store that is not raft's
							a.snaps = newMoodySnapshots(t).SnapshotStore
						}
						relink(a, b)
						old, other := a.lead(t, open(disk)), b.start(t, open(new(tome)))
						must(t, old.Raft().Apply([]byte("plain"), 0).Error())
						must(t, errors.Join(old.Raft().AddVoter("b", "b", 0, 0).Error(), old.Enable(bounded(t))))
						for i, key := range []string{"k1", "k2", "k1"} {
							must(t, old.Propose(key, []byte(key), 0).Error())
							if (i == 0 && snapshot == "midway") || (i == 2 && snapshot == "at the end") {
								must(t, old.Raft().Snapshot().Error())
							}
						}
						must(t, errors.Join(other.Close(), old.Raft().Shutdown().Error()))
						_ = old.Close()
						for range 2 {
							f, inner := new(fuse), raft.FSM(open(disk))
							if f.left.Store(writes); onDisk {
								inner = fusedFSM{openDiskFSM(disk), f}
							}
							_ = raftonce.RecoverCluster(a.config(), inner, fusedLog{a.logs, f}, fusedStable{a.stable, f}, fusedSnapshots{a.snaps, f}, a.trans, voting("a"), a.cfg)
						}
						must(t, raftonce.RecoverCluster(a.config(), open(disk), a.logs, a.stable, a.snaps, a.trans, voting("a"), a.cfg))
						c, theirs, want := newAdopter("c"), new(tome), []string{"plain", "k1", "k2"}
						for life := range 2 {
							relink(a, c)
							states := []state{open(disk), open(theirs)}
							nodes := []*raftonce.Node{a.start(t, states[0]), c.start(t, states[1])}
							elapse(10 * time.Second)
							leader, next := nodes[leaderAmong(t, nodes...)], fmt.Sprint("n", life)
							must(t, leader.Raft().AddVoter("c", "c", 0, 0).Error())
							for _, key := range []string{"k1", "k2", next} {
								must(t, leader.Propose(key, []byte(key), 0).Error())
							}
							elapse(10 * time.Second)
							want = append(want, next)
							for i, s := range states {
								if got := s.items(); !slices.Equal(got, want) {
									t.Fatalf("node %d has %q; want %q", i, got, want)
								}
							}
							must(t, errors.Join(nodes[0].Close(), nodes[1].Close()))
						}
					})
				})
			}
		}
	}
}

func TestRecoveryThatFailsLeavesFallenTermsRefused(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := fallenCluster(t, "a", "b", "c")[0]
		wantMention(t, raftonce.RecoverCluster(a.config(), new(ownFSM), a.logs, a.stable, fullSnapshots{a.snaps}, a.trans, voting("a"), a.cfg), "no space")
		if node, err := raftonce.NewRaft(a.config(), new(ownFSM), a.logs, a.stable, a.snaps, a.trans, a.cfg); err == nil {
			t.Errorf("it starts on fallen terms, with the voters %v", votersOf(node))
			must(t, node.Close())
		}
	})
}
