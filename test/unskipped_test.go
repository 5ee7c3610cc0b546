package test

import (
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
)

// The machine looks in the log for entries that raft has skipped. These are stores on which that must do no harm.

// lateListing lists a snapshot only once that is restored, as a store does that is its FSM's database.
type lateListing struct {
	raft.SnapshotStore
	*memoryFSM
	restored atomic.Bool
}

func (l *lateListing) List() ([]*raft.SnapshotMeta, error) {
	if !l.restored.Load() {
		return nil, nil
	}
	return l.SnapshotStore.List()
}

func (l *lateListing) Restore(r io.ReadCloser) error {
	defer l.restored.Store(true)
	return l.memoryFSM.Restore(r)
}

func TestEntriesUnderASnapshotThatIsListedLateAreNotSkipped(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, b, inner := newAdopter("a"), newAdopter("b"), &lateListing{SnapshotStore: new(rack), memoryFSM: new(memoryFSM)}
		a.tune, b.snaps = noTrailing, inner
		first, second := a.trans.(*raft.InmemTransport), b.trans.(*raft.InmemTransport)
		connectAll(first, second)
		leader, follower := a.lead(t, new(memoryFSM)), b.start(t, inner)
		must(t, leader.Raft().AddNonvoter("b", "b", 0, 0).Error())
		must(t, leader.Propose("", []byte("in its log"), 0).Error())
		elapse(time.Second)
		first.Disconnect("b")
		must(t, leader.Propose("", []byte("in the snapshot"), 0).Error())
		must(t, leader.Raft().Snapshot().Error())
		connectAll(first, second)
		elapse(20 * time.Second)
		must(t, leader.Propose("", []byte("after"), 0).Error())
		elapse(20 * time.Second)
		if err := follower.Err(); err != nil || !inner.restored.Load() || len(inner.items()) != 3 {
			t.Errorf("the follower has %q, and says: %v", inner.items(), err)
		}
	})
}

// sharingShelf holds the one connection to its database for as long as a transaction is open.
type sharingShelf struct {
	*shelf
	connection chan struct{}
	open       bool
}

func (s *sharingShelf) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if !s.open {
		s.connection <- struct{}{}
		s.open = true
	}
	return s.shelf.Apply(c, cmd)
}

func (s *sharingShelf) Commit() error {
	if s.open {
		<-s.connection
		s.open = false
	}
	return s.shelf.Commit()
}

// Each start rebuilds the database from the log, which has raft's own entries between the commands.
func TestLogMayShareOneConnectionWithTheServicesDatabase(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, connection := newAdopter("n1"), make(chan struct{}, 1)
		a.logs = hookedLog{a.logs, func(uint64) {
			connection <- struct{}{}
			<-connection
		}}
		for range 3 {
			database, err := openShelf(t.TempDir())
			must(t, err)
			_, a.trans = raft.NewInmemTransport("n1")
			node := a.start(t, fsm.New(&sharingShelf{shelf: database, connection: connection}, quiet))
			_ = node.Raft().BootstrapCluster(voting("n1")).Error() // which fails after a restart
			elapse(5 * time.Second)
			_, err = node.Apply(bounded(t), []byte("x"))
			must(t, err)
			must(t, node.Close())
			must(t, database.Close())
		}
	})
}
