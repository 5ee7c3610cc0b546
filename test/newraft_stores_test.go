package test

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

// dropping is a log store that keeps no Extensions.
type dropping struct{ raft.LogStore }

func (d dropping) StoreLog(l *raft.Log) error { return d.StoreLogs([]*raft.Log{l}) }

func (d dropping) StoreLogs(logs []*raft.Log) error {
	var bare []*raft.Log
	for _, l := range logs {
		bare = append(bare, &raft.Log{Index: l.Index, Term: l.Term, Type: l.Type, Data: l.Data})
	}
	return d.LogStore.StoreLogs(bare)
}

func TestLogStoreThatDropsExtensionsIsRefusedByEnableEvenBehindACache(t *testing.T) {
	t.Parallel()
	c := &ownCluster{adopt: func(_ *ownMember, p *ownParts) { p.log, _ = raft.NewLogCache(64, dropping{p.log}) }}
	leader := c.found(t, 3)
	for range 2 {
		err := leader.node.Enable(bounded(t))
		wantOutcome(t, err, raftonce.ErrNotApplied)
		wantNamed(t, err, "drops Log.Extensions")
	}
	propose(t, leader, "", "as before", 1)
	c.wantEverywhere("as before")
}

func TestFollowerWhoseLogDropsExtensionsStopsBeforeItRunsAnything(t *testing.T) {
	t.Parallel()
	c := &ownCluster{adopt: asGiven}
	leader := c.found(t, 3)
	bad := c.followerOf(leader)
	c.adopt = func(_ *ownMember, p *ownParts) { p.log = dropping{p.log} }
	c.restart(bad)
	must(t, leader.node.Enable(bounded(t)))
	for range 3 {
		propose(t, leader, "key", "once", 1)
	}
	harness.Receive(t, "the follower to stop", bad.node.Done())
	wantNamed(t, bad.node.Err(), "drops Log.Extensions")
	wantItems(t, &bad.fsm.list)

	c.adopt = asGiven
	c.restart(bad)
	c.wantEverywhere("once")
}

// choosy is a snapshot store that keeps only what it understands, and says nothing of the rest.
type choosy struct {
	raft.SnapshotStore
	keepsAll *atomic.Bool
}

type choosySink struct {
	raft.SnapshotSink
	store   choosy
	written bytes.Buffer
}

type choosyReader struct{ io.ReadCloser }

func (c choosy) Create(v raft.SnapshotVersion, index, term uint64, members raft.Configuration, at uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := c.SnapshotStore.Create(v, index, term, members, at, t)
	return &choosySink{SnapshotSink: sink, store: c}, err
}

func (c choosy) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := c.SnapshotStore.Open(id)
	return meta, choosyReader{content}, err
}

func (s *choosySink) Write(p []byte) (int, error) {
	s.written.Write(p)
	return s.SnapshotSink.Write(p)
}

func (s *choosySink) Close() error {
	if strings.HasPrefix(s.written.String(), wire.SnapshotMagic) && !s.store.keepsAll.Load() {
		return s.Cancel()
	}
	return s.SnapshotSink.Close()
}

func TestStoreThatKeepsNoSnapshotWithTablesIsRefusedAndCostsNoLog(t *testing.T) {
	t.Parallel()
	keepsAll := new(atomic.Bool)
	c := &ownCluster{tune: noTrailing, adopt: func(_ *ownMember, p *ownParts) { p.snapshots = choosy{p.snapshots, keepsAll} }}
	m := c.found(t, 1)
	propose(t, m, "", "a", 1)
	err := m.node.Enable(bounded(t))
	wantOutcome(t, err, raftonce.ErrNotApplied)
	wantNamed(t, err, "the snapshot store has not kept")

	keepsAll.Store(true)
	must(t, m.node.Enable(bounded(t)))
	keepsAll.Store(false)
	propose(t, m, "key", "b", 2)
	wantNamed(t, m.raft.Snapshot().Error(), "the snapshot store has not kept")
	c.restart(m)
	propose(t, c.elect(), "key", "b", 2)
	c.wantEverywhere("a", "b")
}

// picky is an FSM that works only with its own snapshot store.
type picky struct{ *ownFSM }

type pickySnapshot struct{ raft.FSMSnapshot }

func (f picky) Snapshot() (raft.FSMSnapshot, error) {
	snapshot, err := f.ownFSM.Snapshot()
	return pickySnapshot{snapshot}, err
}

func (s pickySnapshot) Persist(sink raft.SnapshotSink) error {
	return s.FSMSnapshot.Persist(sink.(*choosySink))
}

func (f picky) Restore(r io.ReadCloser) error {
	return f.ownFSM.Restore(r.(raft.ReadCloserWrapper).WrappedReadCloser().(choosyReader))
}

func TestBeforeEnableAnFSMGetsItsStoresOwnSinkAndReader(t *testing.T) {
	t.Parallel()
	c := &ownCluster{tune: noTrailing, adopt: func(m *ownMember, p *ownParts) {
		p.fsm, p.snapshots = picky{m.fsm}, choosy{p.snapshots, new(atomic.Bool)}
	}}
	m := c.found(t, 1)
	propose(t, m, "", "a", 1)
	must(t, m.raft.Snapshot().Error())
	c.restart(m)
	wantItems(t, &m.fsm.list, "a")
}

// refusing is an FSM that cannot restore a snapshot with the command "bad".
type refusing struct{ *ownFSM }

func (f refusing) Restore(r io.ReadCloser) error {
	if err := f.ownFSM.Restore(r); err != nil || !strings.Contains(strings.Join(f.all(), " "), "bad") {
		return err
	}
	return errors.New("a bad snapshot")
}

func TestNodeFallsBackOnAnOlderSnapshotOnlyIfTheLogHasTheRest(t *testing.T) {
	t.Parallel()
	for trailing, starts := range map[uint64]bool{100: true, 0: false} {
		c := &ownCluster{tune: func(c *raft.Config) { c.TrailingLogs = trailing }}
		c.adopt = func(m *ownMember, p *ownParts) {
			p.fsm = refusing{m.fsm}
			p.snapshots, _ = raft.NewFileSnapshotStore(filepath.Join(c.dir, m.id), 2, io.Discard)
		}
		m := c.enabled(t, 1)
		for i, cmd := range []string{"good", "bad"} {
			propose(t, m, cmd, cmd, i+1)
			must(t, m.raft.Snapshot().Error())
		}
		c.stop(m)
		if !starts {
			wantNamed(t, c.start(m), "a bad snapshot")
			continue
		}
		must(t, c.start(m))
		propose(t, c.elect(), "bad", "bad", 2)
		c.wantEverywhere("good", "bad")
	}
}

// fullLog is a log store whose disk can fill up.
type fullLog struct {
	raft.LogStore
	full *atomic.Bool
}

func (l fullLog) StoreLogs(logs []*raft.Log) error {
	if l.full.Load() {
		return syscall.ENOSPC
	}
	return l.LogStore.StoreLogs(logs)
}

func TestFailedWriteToAProgramsStoreStopsItsNodeAndItsRaft(t *testing.T) {
	t.Parallel()
	full := new(atomic.Bool)
	m := (&ownCluster{adopt: func(_ *ownMember, p *ownParts) { p.log = fullLog{p.log, full} }}).enabled(t, 1)
	full.Store(true)
	wantOutcome(t, m.node.Propose("key", nil, patience).Error(), raftonce.ErrUnknownOutcome)
	harness.Receive(t, "the node to stop", m.node.Done())
	if err := m.node.Err(); !errors.Is(err, syscall.ENOSPC) || !mentions(err, "free some space") || m.raft.State() != raft.Shutdown {
		t.Errorf("the node says %v, and raft is in the state %v", err, m.raft.State())
	}
}

// The race detector is what can fail this.
func TestLogIsCutBesideAppendsOnAStoreThatListsNoSnapshot(t *testing.T) {
	a := newAdopter("n1")
	a.snaps, a.tune = raft.NewDiscardSnapshotStore(), func(c *raft.Config) { c.TrailingLogs = 50 }
	node := a.lead(t, new(ownFSM))
	var proposing sync.WaitGroup
	defer proposing.Wait()
	proposing.Go(func() {
		for range 2000 {
			if err := node.Propose("", []byte("a"), 0).Error(); err != nil {
				t.Error(err)
			}
		}
	})
	for first := uint64(0); first < 1000; first, _ = a.logs.FirstIndex() {
		_ = node.Raft().Snapshot().Error() // there may be nothing new
	}
}
