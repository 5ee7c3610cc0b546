package test

import (
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestServiceThatMovesToDiskWithNoSnapshotRestoreOnStartKeepsItsState(t *testing.T) {
	t.Parallel()
	stores := newOwnStores(t)
	node := stores.start(fsm.New(newList(), quiet))
	must(t, node.Upgrade(bounded(t)))
	applyKeyed(t, node, "first", "k1")
	second := applyKeyed(t, node, "second", "k2")
	must(t, node.Raft().Snapshot().Error())
	must(t, node.Close())

	stores.conf.NoSnapshotRestoreOnStart = true // as one does for a state on disk
	state := openDiskList(t, filepath.Join(t.TempDir(), "state.db"))
	node = stores.start(fsm.New(state, quiet))
	wantReplayOf(t, applyKeyed(t, node, "second", "k2"), second)
}

func TestWrappedFSMMovesFromMemoryToDisk(t *testing.T) {
	t.Parallel()
	stores := newOwnStores(t)
	node := stores.start(new(memoryFSM))
	first := applyKeyed(t, node, "first", "k1")
	must(t, node.Raft().Snapshot().Error())
	must(t, node.Close())

	stores.conf.NoSnapshotRestoreOnStart = true // which must not make the empty database count as up to date
	node = stores.start(openDiskFSM(new(tome)))
	wantReplayOf(t, applyKeyed(t, node, "first", "k1"), first)
}

// joinBySnapshot has a follower join a leader whose log has been cut after a command with a key.
// Then it retries that, and checks that the follower has stopped, or has what the leader has.
func joinBySnapshot(t *testing.T, ofLeader, ofFollower raft.FSM, items func() []string) {
	a, b := newOwnStores(t), newOwnStores(t)
	a.conf.TrailingLogs, b.conf.LocalID, b.log = 0, "b", raft.NewInmemStore()
	_, toA := raft.NewInmemTransport("a")
	_, toB := raft.NewInmemTransport("b")
	toA.Connect("b", toB)
	toB.Connect("a", toA)
	leader, err := raftonce.NewRaft(a.conf, ofLeader, a.log, a.log, a.snapshots, toA, raftonce.AttachConfig{Logger: quiet})
	must(t, err)
	defer func() { _ = leader.Close() }()
	follower, err := raftonce.NewRaft(b.conf, ofFollower, b.log, b.log, b.snapshots, toB, raftonce.AttachConfig{Logger: b.said.logger()})
	must(t, err)
	defer func() { _ = follower.Close() }()
	harness.WaitFor(t, "a leader", func() bool { return leader.Raft().State() == raft.Leader })
	must(t, leader.Enable(bounded(t)))
	first := applyKeyed(t, leader, "pay", "k1")
	must(t, leader.Raft().Snapshot().Error())
	must(t, leader.Raft().AddNonvoter("b", "b", 0, 0).Error())

	wantReplayOf(t, applyKeyed(t, leader, "pay", "k1"), first)
	applyKeyed(t, leader, "pay", "k2")
	applyKeyed(t, leader, "end", "k3")
	harness.WaitFor(t, "the follower to stop or catch up", func() bool { return follower.Err() != nil || strings.HasSuffix(strings.Join(items(), " "), "end") })
	if got := strings.Join(items(), " "); follower.Err() == nil && got != "pay pay end" {
		t.Fatalf("the follower runs on with %q, and the leader has %q; it has said:\n%s", got, "pay pay end", &b.said)
	}
}

func TestFollowerInMemoryDoesNotLoseItsKeysToTheSnapshotOfALeaderOnDisk(t *testing.T) {
	t.Parallel()
	follower := new(memoryFSM)
	joinBySnapshot(t, openDiskFSM(new(tome)), follower, follower.items)
}

func TestFollowerNoticesThatADurablesSnapshotHasNoRows(t *testing.T) {
	t.Parallel()
	leader, follower := openDiskFSM(new(tome)), openDiskFSM(new(tome))
	leader.forgetsRows = true
	joinBySnapshot(t, leader, follower, follower.items)
}

func TestDatabaseClosesAfterRecoverCluster(t *testing.T) {
	t.Parallel()
	stores, path := newOwnStores(t), filepath.Join(t.TempDir(), "state.db")
	state := openDiskList(t, path)
	node := stores.start(fsm.New(state, quiet))
	must(t, node.Upgrade(bounded(t)))
	applyKeyed(t, node, "first", "k1")
	must(t, errors.Join(node.Close(), state.Close()))

	state = openDiskList(t, path)
	must(t, raftonce.RecoverCluster(stores.conf, fsm.New(state, quiet), stores.log, stores.log, stores.snapshots, stores.transport(), onlyMember, raftonce.AttachConfig{Logger: quiet}))
	must(t, state.Close()) // which waits for every view
}

func TestServiceOnDiskCanBeRecoveredThoughNobodyCalledUpgrade(t *testing.T) {
	t.Parallel()
	stores, path := newOwnStores(t), filepath.Join(t.TempDir(), "state.db")
	state := openDiskList(t, path)
	node := stores.start(fsm.New(state, quiet))
	applyKeyed(t, node, "first", "k1")
	must(t, errors.Join(node.Close(), state.Close()))

	// With the quorum lost, it is too late for Upgrade.
	must(t, raftonce.RecoverCluster(stores.conf, fsm.New(openDiskList(t, path), quiet), stores.log, stores.log, stores.snapshots, stores.transport(), onlyMember, raftonce.AttachConfig{Logger: quiet}))
}

func TestRaftsOwnRecoverClusterWithABareDurableIsLoud(t *testing.T) {
	t.Parallel()
	stores, disk := newOwnStores(t), new(tome)
	node := stores.start(openDiskFSM(disk))
	must(t, node.Raft().Snapshot().Error())
	applyKeyed(t, node, "pay", "k1")
	applyKeyed(t, node, "pay", "k1")
	must(t, node.Close())

	must(t, raft.RecoverCluster(stores.conf, openDiskFSM(disk), stores.log, stores.log, stores.snapshots, stores.transport(), onlyMember))
	inner := openDiskFSM(disk)
	if node, err := stores.try(inner); err == nil && !strings.Contains(stores.said.String(), "RecoverCluster") {
		applyKeyed(t, node, "pay", "k1")
		t.Fatalf("one command has become %q, and the node has said only:\n%s", inner.items(), &stores.said)
	}
}

func TestBackupIsTakenThoughSnapshotsDoNotOpenForAMoment(t *testing.T) {
	t.Parallel()
	snapshots := newMoodySnapshots(t)
	p := startDiskLeader(t, openDiskList(t, filepath.Join(t.TempDir(), "state.db")), snapshots)
	snapshots.failures.Store(3)
	must(t, p.leader.Backup(bounded(t), io.Discard))
}

func TestNewcomerJoinsThoughTheLeadersSnapshotsDidNotOpenForAMoment(t *testing.T) {
	t.Parallel()
	snapshots := newMoodySnapshots(t)
	p := startDiskLeader(t, openDiskList(t, filepath.Join(t.TempDir(), "state.db")), snapshots)
	snapshots.failures.Store(3)
	awaitReady(t, p.join(nil))
}

func TestNewcomerWhoseSnapshotDoesNotOpenForAMomentJoinsOrStops(t *testing.T) {
	t.Parallel()
	p := startDiskLeader(t, openDiskList(t, filepath.Join(t.TempDir(), "state.db")), nil)
	snapshots := newMoodySnapshots(t)
	snapshots.failures.Store(2)
	newcomer := p.join(&failingAfterCheck{snapshots, new(atomic.Bool)})
	harness.WaitFor(t, "the newcomer to join or stop", func() bool { return newcomer.Ready() == nil || newcomer.Err() != nil })
}

// failingAfterCheck lets the first Open through, by which a node checks a store that it was given.
type failingAfterCheck struct {
	*moodySnapshots
	checked *atomic.Bool
}

func (s *failingAfterCheck) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if !s.checked.Swap(true) {
		return s.SnapshotStore.Open(id)
	}
	return s.moodySnapshots.Open(id)
}

func TestLogOfAServiceOnDiskIsCutThoughTheNodeRestartsOften(t *testing.T) {
	t.Parallel()
	const budget = 1 << 20
	dir, large := t.TempDir(), strings.Repeat("x", budget/4)
	for range 8 {
		state := openDiskList(t, filepath.Join(dir, "state.db"))
		node := startAlone(t, raftonce.Config{Dir: dir, Service: state, SnapshotBytes: budget})
		for range 3 {
			applyKeyed(t, node, large, rand.Text())
		}
		elapse(300 * time.Millisecond)
		cut := node.Raft().Stats()["last_snapshot_index"] != "0"
		if must(t, errors.Join(node.Close(), state.Close())); cut {
			return
		}
	}
	t.Fatal("the log has 6 times SnapshotBytes, and no snapshot was taken")
}

// hastyList commits in a query, as a Bolt user's habit has it.
type hastyList struct{ boltList }

func (hastyList) Query(tx *bbolt.Tx, _ *raftonce.QueryContext, _ []byte) ([]byte, error) {
	return nil, tx.Commit()
}

func TestQueryThatCommitsMakesNoCommandRunTwice(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	state, err := boltstate.Open(shelfFile(dir), hastyList{boltList{new(atomic.Int64)}})
	must(t, err)
	node, err := raftonce.Start(raftonce.Config{ID: "alone", Addr: "127.0.0.1:0", Dir: dir, Service: state, Logger: quiet})
	must(t, err)
	client := dial(t, node.Addr())
	submit(t, client, "pay", "1")
	_, err = client.Query(bounded(t), nil)
	wantNamed(t, err, "has ended its transaction")
	_, _, _ = client.Close(), node.Close(), state.Close()

	_, err = openShelf(dir)
	wantNamed(t, err, "has committed a transaction by itself")
}

func TestFollowerOnDiskJoinsALeaderOnDisk(t *testing.T) {
	t.Parallel()
	follower := openDiskFSM(new(tome))
	joinBySnapshot(t, openDiskFSM(new(tome)), follower, follower.items)
}

type fullSnapshots struct{ raft.SnapshotStore }

func (fullSnapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errors.New("no space left on device")
}

func TestNodeDoesNotStartOnADatabaseThatARecoveryHasLeftHalfway(t *testing.T) {
	t.Parallel()
	stores, disk := newOwnStores(t), new(tome)
	must(t, stores.start(openDiskFSM(disk)).Close())
	last, _ := stores.log.LastIndex()
	must(t, stores.log.StoreLog(&raft.Log{Index: last + 1, Term: 2, Type: raft.LogCommand, Data: []byte("never committed")}))
	recoverOn := func(snapshots raft.SnapshotStore) error {
		return raftonce.RecoverCluster(stores.conf, openDiskFSM(disk), stores.log, stores.log, snapshots, stores.transport(), onlyMember, raftonce.AttachConfig{Logger: quiet})
	}
	wantNamed(t, recoverOn(fullSnapshots{stores.snapshots}), "no space")
	_, err := stores.try(openDiskFSM(disk))
	wantNamed(t, err, "RecoverCluster has not ended")

	must(t, recoverOn(stores.snapshots))
	if must(t, stores.start(openDiskFSM(disk)).Close()); !slices.Equal(disk.Items, []string{"never committed"}) {
		t.Errorf("the database has %q", disk.Items)
	}
}

// countedCommits is a database that counts them.
type countedCommits struct {
	*boltstate.State
	commits atomic.Int64
}

func (s *countedCommits) Commit() error {
	s.commits.Add(1)
	return s.State.Commit()
}

type unreadableTerm struct{ raft.StableStore }

func (unreadableTerm) GetUint64([]byte) (uint64, error) { return 0, errors.New("input/output error") }

func TestStartThatFailsLeavesTheDatabaseAlone(t *testing.T) {
	t.Parallel()
	stable := raft.NewInmemStore()
	cfg := raftonce.Config{
		ID: "alone", Addr: "127.0.0.1:0", Dir: t.TempDir(), LogStore: stable, StableStore: stable, Logger: quiet,
		Limits: raftonce.Limits{KeyRetention: 2 * time.Second},
	}
	state := &countedCommits{State: openDiskList(t, filepath.Join(cfg.Dir, "state.db"))}
	cfg.Service = state
	node := startAlone(t, cfg)
	client := dial(t, node.Addr())
	var last *raftonce.Pending
	for _, key := range numbered("k", 12_000) {
		last, _ = client.SubmitAsync(t.Context(), nil, raftonce.WithKey(key))
	}
	wantReply(t, last, "12000")
	harness.WaitFor(t, "keys to expire, whose rows are deleted later", func() bool { return node.Status().Keys < 3000 })
	must(t, errors.Join(client.Close(), node.Close()))

	cfg.StableStore = unreadableTerm{stable}
	_, err := raftonce.Start(cfg)
	wantNamed(t, err, "input/output")
	before := state.commits.Load()
	elapse(time.Second)
	if late := state.commits.Load() - before; late > 0 {
		t.Fatalf("the database was committed %d times after Start had failed", late)
	}
}

// slowViews is a database whose view reads slowly.
type slowViews struct {
	*boltstate.State
	begun chan struct{}
	open  atomic.Int64
}

type slowView struct {
	io.WriterTo
	of *slowViews
}

func (s *slowViews) Snapshot() (io.WriterTo, error) {
	view, err := s.State.Snapshot()
	s.open.Add(1)
	return slowView{view, s}, err
}

func (v slowView) WriteTo(w io.Writer) (int64, error) {
	close(v.of.begun)
	elapse(2 * time.Second)
	return v.WriterTo.WriteTo(w)
}

func (v slowView) Close() error {
	defer v.of.open.Add(-1)
	return v.WriterTo.(io.Closer).Close()
}

func TestCloseWaitsForTheViewOfABackup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	state := &slowViews{State: openDiskList(t, filepath.Join(dir, "state.db")), begun: make(chan struct{})}
	node := startAlone(t, raftonce.Config{Dir: dir, Service: state})
	applyKeyed(t, node, "a", "a")
	backup := make(chan error, 1)
	go func() { backup <- node.Backup(bounded(t), io.Discard) }()
	harness.Receive(t, "the copy to begin", state.begun)
	must(t, node.Close())
	if left, _ := filepath.Glob(filepath.Join(dir, "outgoing-*")); state.open.Load() > 0 {
		t.Errorf("Close has returned, and the node still reads the database and writes %q", left)
	}
	if <-backup == nil {
		t.Error("a backup that was cut short has succeeded")
	}
}
