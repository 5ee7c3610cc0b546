package test

import (
	"errors"
	"io"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
)

// shelfFSM is a program's FSM on disk. It works only with its own snapshot store.
type shelfFSM struct {
	*shelf
	uncommitted int // commands
}

func (f *shelfFSM) Apply(l *raft.Log) any {
	f.applies.Add(1)
	f.uncommitted++
	tx, err := f.Tx()
	if err != nil {
		panic(err)
	}
	position, _ := addItem(tx, l.Data)
	return position
}

func (f *shelfFSM) Commit() error {
	f.uncommitted = 0
	return f.shelf.Commit()
}

func (f *shelfFSM) Snapshot() (raft.FSMSnapshot, error) {
	view, err := f.shelf.Snapshot()
	return shelfSnapshot{view}, err
}

func (f *shelfFSM) Restore(r io.ReadCloser) error {
	return f.shelf.Restore(r.(raft.ReadCloserWrapper).WrappedReadCloser().(choosyReader))
}

type shelfSnapshot struct{ view io.WriterTo }

func (s shelfSnapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := s.view.WriteTo(sink.(*choosySink)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s shelfSnapshot) Release() { _ = s.view.(io.Closer).Close() }

// shelvedRafts returns a cluster of shelfFSMs, and each member's latest.
func shelvedRafts(t *testing.T) (*ownCluster, map[string]*shelfFSM) {
	c, files, shelves := &ownCluster{tune: noTrailing}, t.TempDir(), map[string]*shelfFSM{}
	t.Cleanup(func() {
		for _, s := range shelves {
			must(t, s.Close())
		}
	})
	c.adopt = func(m *ownMember, p *ownParts) {
		if old := shelves[m.id]; old != nil {
			must(t, old.Close())
		}
		opened, err := openShelf(filepath.Join(files, m.id))
		must(t, err)
		shelves[m.id] = &shelfFSM{shelf: opened}
		p.fsm, p.snapshots, p.config.NoSnapshotRestoreOnStart = shelves[m.id], choosy{p.snapshots, new(atomic.Bool)}, true
	}
	return c, shelves
}

func TestWrappedFSMOnDiskKeepsItsRepliesThroughARestartBeforeAnySnapshot(t *testing.T) {
	t.Parallel()
	c, shelves := shelvedRafts(t)
	m := c.enabled(t, 1)
	propose(t, m, "key", "a", 1)
	must(t, m.node.ReadStale(func() {
		if shelves[m.id].uncommitted > 0 {
			t.Error("raft has answered for a command that the database has not committed")
		}
	}))
	propose(t, m, "", "b", 2)
	c.restart(m)
	propose(t, c.elect(), "key", "a", 1)
	if awaitShelved(t, m.node, shelves[m.id].shelf, "a", "b"); shelves[m.id].applies.Load() != 0 {
		t.Error("it has applied commands again")
	}
}

func TestWrappedFSMOnDiskSendsItsKeysInItsOwnSnapshotAndRestartsWithoutThat(t *testing.T) {
	t.Parallel()
	c, shelves := shelvedRafts(t)
	leader := c.enabled(t, 3)
	behind := c.followerOf(leader)
	c.stop(behind)
	propose(t, leader, "key", "a", 1)
	must(t, leader.raft.Barrier(patience).Error())
	must(t, leader.raft.Snapshot().Error())
	must(t, c.start(behind))
	awaitShelved(t, behind.node, shelves[behind.id].shelf, "a")

	for _, m := range c.members {
		c.restart(m)
	}
	leader = c.elect()
	propose(t, leader, "key", "a", 1)
	propose(t, leader, "", "b", 2)
	for _, m := range c.members {
		if awaitShelved(t, m.node, shelves[m.id].shelf, "a", "b"); shelves[m.id].restores.Load() != 0 {
			t.Errorf("%s has restored a snapshot as it started", m.id)
		}
	}
}

func TestDurableThatIsNotGivenToNewRaftAppliesNothing(t *testing.T) {
	t.Parallel()
	opened, err := openShelf(t.TempDir())
	must(t, err)
	defer func() { must(t, opened.Close()) }()
	wrapped := fsm.Wrap(&shelfFSM{shelf: opened}, fsm.WithLogger(quiet))
	_, err = raftonce.Attach(new(raft.Raft), wrapped, raftonce.AttachConfig{})
	wantNamed(t, err, "use NewRaft")
	err, _ = wrapped.Apply(&raft.Log{Index: 1}).(error)
	if wantNamed(t, err, "raftonce.NewRaft"); opened.applies.Load() != 0 {
		t.Error("it has applied the entry")
	}
}
