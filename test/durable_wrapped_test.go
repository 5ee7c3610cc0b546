package test

import (
	"errors"
	"io"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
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

func TestNodeInMemoryThatLeadsAfterASnapshotFromDiskStopsNoSoundNode(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, b, c := newAdopter("a"), newAdopter("b"), newAdopter("c")
		connectAll(a.trans.(*raft.InmemTransport), b.trans.(*raft.InmemTransport), c.trans.(*raft.InmemTransport))
		a.tune = noTrailing
		disks := []*tome{new(tome), new(tome)}
		first := a.lead(t, openDiskFSM(disks[0]))
		must(t, first.Enable(bounded(t)))
		applyKeyed(t, first, "pay", "k1")
		must(t, first.Raft().Snapshot().Error())
		second, inMemory := b.start(t, openDiskFSM(disks[1])), c.start(t, new(memoryFSM))
		must(t, first.Raft().AddVoter("b", "b", 0, 0).Error())
		must(t, first.Raft().AddVoter("c", "c", 0, 0).Error())
		harness.WaitFor(t, "c to catch up or stop", func() bool {
			return inMemory.Err() != nil || inMemory.Raft().AppliedIndex() == first.Raft().LastIndex()
		})
		must(t, inMemory.Err()) // no entry has told it yet
		must(t, first.Raft().LeadershipTransferToServer("c", "c").Error())
		leaderAmong(t, inMemory)
		must(t, inMemory.Enable(bounded(t))) // as a program may at each election
		applyKeyed(t, inMemory, "other", "k2")
		elapse(5 * time.Second)
		if err := errors.Join(first.Err(), second.Err()); err != nil {
			t.Errorf("the node without keys says %v, and the sound ones have stopped:\n%v", inMemory.Err(), err)
		}
		if first.Status().DivergedAt == 0 {
			t.Error("no difference is reported")
		}
	})
}

func TestDatabaseOfAnEarlierDirectoryIsRefusedBeforeEnableToo(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		onDisk := func(c *raft.Config) { c.NoSnapshotRestoreOnStart = true }
		a, b, disk := newAdopter("a"), newAdopter("b"), new(tome)
		a.tune, b.tune = onDisk, onDisk
		connectAll(a.trans.(*raft.InmemTransport), b.trans.(*raft.InmemTransport))
		leader, inner := a.lead(t, openDiskFSM(new(tome))), openDiskFSM(disk)
		follower := b.start(t, inner)
		must(t, leader.Raft().AddNonvoter("b", "b", 0, 0).Error())
		must(t, leader.Propose("", []byte("pay"), 0).Error())
		harness.WaitFor(t, "the follower", func() bool { return len(inner.items()) == 1 })
		must(t, errors.Join(follower.Close(), leader.Raft().RemoveServer("b", 0, 0).Error()))

		c := newAdopter("c") // empty stores and a new ID, and the database has stayed
		c.tune, inner = onDisk, openDiskFSM(disk)
		connectAll(a.trans.(*raft.InmemTransport), c.trans.(*raft.InmemTransport))
		_, err := raftonce.NewRaft(c.config(), inner, c.logs, c.stable, c.snaps, c.trans, c.cfg)
		wantNamed(t, err, "an earlier data directory")
	})
}
