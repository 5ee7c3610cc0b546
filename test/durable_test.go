package test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
)

// boltList is a list in Bolt. The command "remind" also sets a timer, which adds "reminder",
// and one of the form "lane>body" emits that.
type boltList struct{ calls *atomic.Int64 }

var itemsBucket = []byte("items")

func addItem(tx *bbolt.Tx, item []byte) ([]byte, error) {
	items, err := tx.CreateBucketIfNotExists(itemsBucket)
	if err != nil {
		return nil, err
	}
	position, _ := items.NextSequence()
	return strconv.AppendUint(nil, position, 10), items.Put(binary.BigEndian.AppendUint64(nil, position), item)
}

func (l boltList) Apply(tx *bbolt.Tx, c *raftonce.Context, cmd []byte) ([]byte, error) {
	if l.calls.Add(1); string(cmd) == "remind" {
		c.Schedule("reminder", c.Now().Add(time.Second), []byte("reminder"))
	}
	if lane, body, emits := strings.Cut(string(cmd), ">"); emits {
		return nil, c.EffectOn(lane, []byte(body))
	}
	return addItem(tx, cmd)
}

func (boltList) Import(tx *bbolt.Tx, snapshot io.Reader) error {
	old := newList()
	err := old.Restore(snapshot)
	for _, item := range old.all() {
		if err == nil {
			_, err = addItem(tx, []byte(item))
		}
	}
	return err
}

// shelf is a boltList on its file. It counts what the node asks of it.
type shelf struct {
	*boltstate.State
	applies, snapshots, restores atomic.Int64
	full                         atomic.Bool
}

func openShelf(dir string) (_ *shelf, err error) {
	s := new(shelf)
	s.State, err = boltstate.Open(shelfFile(dir), boltList{&s.applies})
	return s, err
}

func shelfFile(dir string) string { return filepath.Join(dir, "state.db") }

func (s *shelf) Snapshot() (io.WriterTo, error) {
	s.snapshots.Add(1)
	return s.State.Snapshot()
}

func (s *shelf) Restore(r io.Reader) error {
	s.restores.Add(1)
	return s.State.Restore(r)
}

func (s *shelf) Commit() error {
	if s.full.Load() {
		return syscall.ENOSPC
	}
	return s.State.Commit()
}

// all needs the service to be at rest.
func (s *shelf) all() (items []string) {
	if tx, err := s.Tx(); err == nil && tx.Bucket(itemsBucket) != nil {
		_ = tx.Bucket(itemsBucket).ForEach(func(_, item []byte) error {
			items = append(items, string(item))
			return nil
		})
	}
	return items
}

func awaitShelved(t *testing.T, node *raftonce.Node, s *shelf, want ...string) {
	t.Helper()
	harness.WaitFor(t, "the items "+strconv.Quote(want[len(want)-1]), func() (same bool) {
		must(t, node.ReadStale(func() { same = slices.Equal(s.all(), want) }))
		return same
	})
}

func startShelves(t *testing.T) (c *clustertest.Cluster, shelfOf func(id string) *shelf) {
	c = clustertest.Start(t, clustertest.Config{
		Durable:   func(dir string) (raftonce.Service, error) { return openShelf(dir) },
		Configure: withTTL(time.Hour),
		State:     func(s raftonce.Service) string { return strconv.Quote(strings.Join(s.(*shelf).all(), " ")) },
	})
	return c, func(id string) *shelf { return c.Service(id).(*shelf) }
}

func submitKeyed(t *testing.T, client *raftonce.Client, cmd, want string) {
	t.Helper()
	if reply, err := client.Submit(bounded(t), []byte(cmd), raftonce.WithKey(cmd)); err != nil || string(reply) != want {
		t.Fatalf("%q got the reply %q and the error %v; want %q", cmd, reply, err, want)
	}
}

func TestServiceOnDiskKeepsSessionsKeysAndTimersThroughAPowerCut(t *testing.T) {
	t.Parallel()
	c, shelfOf := startShelves(t)
	client := c.Dial("client")
	submitKeyed(t, client, "pay", "1")
	for _, id := range c.IDs() {
		c.Snapshot(id)
	}
	submit(t, client, "remind", "2")
	c.CutPower(c.IDs()...)
	for _, id := range c.IDs() {
		c.Restart(id)
	}
	submitKeyed(t, client, "pay", "1")
	for _, id := range c.IDs() {
		awaitShelved(t, c.Node(id), shelfOf(id), "pay", "remind", "reminder")
	}
	must(t, c.CheckReplicas())
}

func TestCompactionCopiesNoStateUntilAFollowerNeedsIt(t *testing.T) {
	t.Parallel()
	c, shelfOf := startShelves(t)
	client := c.Dial("client")
	submitKeyed(t, client, "pay", "1")
	leader := c.Leader()
	wiped := c.IDs(leader)[0]
	c.Wipe(wiped)
	for _, id := range c.IDs(wiped) {
		submit(t, client, id, strconv.Itoa(2+slices.Index(c.IDs(wiped), id)))
		must(t, c.CheckReplicas())
		c.Snapshot(id)
		if taken, size := shelfOf(id).snapshots.Load(), c.Node(id).Status().SnapshotBytes; taken != 0 || size == 0 || size > 1024 {
			t.Errorf("%s has called Snapshot %d times, and has one of %d bytes", id, taken, size)
		}
	}
	c.Restart(wiped)
	c.AwaitReady(wiped)
	c.MakeLeader(wiped)
	submitKeyed(t, client, "pay", "1")
	// Twice, if raft's replication to the node as it was before the wipe has had one more try.
	if n := shelfOf(wiped).restores.Load(); n < 1 || n > 2 {
		t.Errorf("the node that joined has restored %d snapshots", n)
	}
	must(t, c.CheckReplicas())
}

// shelved is a cluster of one on a shelf, whose database lies outside its directory.
type shelved struct {
	t          *testing.T
	dir, files string
	shelf      *shelf
	node       *raftonce.Node
}

func newShelved(t *testing.T) *shelved {
	return &shelved{t: t, dir: t.TempDir(), files: t.TempDir()}
}

func (s *shelved) open() raftonce.Config {
	s.t.Helper()
	opened, err := openShelf(s.files)
	must(s.t, err)
	s.shelf = opened
	s.t.Cleanup(func() { must(s.t, opened.Close()) })
	return raftonce.Config{ID: "alone", Addr: "127.0.0.1:0", Dir: s.dir, Service: opened, Logger: quiet}
}

func (s *shelved) start() *shelved {
	s.t.Helper()
	s.node = startAlone(s.t, s.open())
	return s
}

// run applies commands, each under its own key.
func (s *shelved) run(cmds ...string) *shelved {
	s.t.Helper()
	for _, cmd := range cmds {
		applyKeyed(s.t, s.node, cmd, cmd)
	}
	return s
}

func (s *shelved) compact() *shelved {
	s.t.Helper()
	must(s.t, s.node.Raft().Barrier(patience).Error()) // so that the snapshot ends on an entry that no service sees
	must(s.t, s.node.Raft().Snapshot().Error())
	return s
}

// stop returns the database's file.
func (s *shelved) stop() []byte {
	s.t.Helper()
	must(s.t, s.node.Close())
	must(s.t, s.shelf.Close())
	file, err := os.ReadFile(shelfFile(s.files))
	must(s.t, err)
	return file
}

func (s *shelved) put(file []byte) *shelved {
	must(s.t, os.WriteFile(shelfFile(s.files), file, 0o600))
	return s
}

func (s *shelved) wantRefusal(mentions ...string) {
	s.t.Helper()
	_, err := raftonce.Start(s.open())
	for _, mention := range mentions {
		wantNamed(s.t, err, mention)
	}
	must(s.t, s.shelf.Close())
}

func TestRestartReadsTheRowsAndAppliesNothingAgain(t *testing.T) {
	t.Parallel()
	s := newShelved(t).start().run("a").compact().run("b")
	for range 2 {
		s.stop()
		s.start().run("a", "b").compact()
		if applies, restores := s.shelf.applies.Load(), s.shelf.restores.Load(); applies != 0 || restores != 0 {
			t.Errorf("it has applied %d commands, and restored %d times", applies, restores)
		}
		awaitShelved(t, s.node, s.shelf, "a", "b")
	}
}

func TestWrongDatabaseIsRefusedWithTheWayOutAndTheRightOneStillStarts(t *testing.T) {
	t.Parallel()
	s := newShelved(t)
	older := s.start().run("a").stop()
	olderDir := t.TempDir()
	must(t, os.CopyFS(olderDir, os.DirFS(s.dir)))
	right := s.start().run("b").compact().stop()
	foreign := newShelved(t).start().run("x", "y", "z").stop()

	const wayOut = "start with empty ones to rejoin"
	s.put(nil).wantRefusal("missing or empty", wayOut)
	s.put(older).wantRefusal("older than the log", wayOut)
	s.put(foreign).wantRefusal("another node or cluster", wayOut)
	if left, err := os.ReadFile(shelfFile(s.files)); err != nil || !bytes.Equal(left, foreign) {
		t.Errorf("the refusal has changed another node's database: %v", err)
	}
	s.put(right)
	(&shelved{t: t, dir: olderDir, files: s.files}).wantRefusal("the log ends at", wayOut)
	(&shelved{t: t, dir: t.TempDir(), files: s.files}).wantRefusal("an earlier data directory", wayOut)

	s.start().run("a", "b")
	awaitShelved(t, s.node, s.shelf, "a", "b")
}

func TestLostDatabaseIsRebuiltWhileTheLogIsWhole(t *testing.T) {
	t.Parallel()
	s := newShelved(t)
	s.start().run("a", "b").stop()
	s.put(nil).start().run("a", "c")
	awaitShelved(t, s.node, s.shelf, "a", "b", "c")
}

func TestFailedCommitStopsTheNodeAndTheLogHasWhatWasAcked(t *testing.T) {
	t.Parallel()
	s := newShelved(t).start().run("a").compact()
	s.shelf.full.Store(true)
	s.run("b")
	harness.Receive(t, "the node to stop", s.node.Done())
	if err := s.node.Err(); !errors.Is(err, syscall.ENOSPC) || !mentions(err, "free some space") {
		t.Errorf("the node says %v", err)
	}
	s.stop()
	s.start().run("b", "c")
	awaitShelved(t, s.node, s.shelf, "a", "b", "c")
}

func TestBackupAndRecoveryOfAServiceOnDisk(t *testing.T) {
	t.Parallel()
	s := newShelved(t).start().run("a", "b").compact()
	backup := takeBackup(t, s.node)
	if summary, err := raftonce.CheckBackup(bytes.NewReader(backup)); err != nil || summary.Keys != 2 || summary.Commands != 2 || summary.ServiceBytes == 0 {
		t.Errorf("the backup holds %+v: %v", summary, err)
	}
	s.run("c").compact().stop()

	cfg := raftonce.Config{ID: "alone", Addr: "127.0.0.1:0", Dir: s.dir, Logger: quiet}
	must(t, raftonce.Recover(cfg, nil))
	s.start().run("c", "d")
	awaitShelved(t, s.node, s.shelf, "a", "b", "c", "d")
	s.stop()

	s.dir = t.TempDir() // and the database of the old cluster stays where it is
	cfg.Dir = s.dir
	must(t, raftonce.Restore(cfg, bytes.NewReader(backup), nil))
	s.start().run("b", "e")
	awaitShelved(t, s.node, s.shelf, "a", "b", "e")
}

func TestServiceMovesFromMemoryToDiskByARestartAndCannotMoveBack(t *testing.T) {
	t.Parallel()
	s := newShelved(t)
	s.node = startAlone(t, raftonce.Config{Dir: s.dir, Service: newList()})
	s.run("a").compact().run("b")
	must(t, s.node.Close())

	s.start().run("a", "b", "c").compact()
	awaitShelved(t, s.node, s.shelf, "a", "b", "c")
	s.stop()
	_, err := raftonce.Start(raftonce.Config{ID: "alone", Addr: "127.0.0.1:0", Dir: s.dir, Service: newList(), Logger: quiet})
	wantNamed(t, err, "keeps its state on disk")
}

func TestStubOrSnapshotGoneBadOpensAsAWholeSnapshot(t *testing.T) {
	t.Parallel()
	s := newShelved(t).start().run("a")
	for _, damaged := range []bool{false, true} {
		taken := s.node.Raft().Snapshot()
		must(t, taken.Error())
		files, _ := filepath.Glob(filepath.Join(s.dir, storage.SnapshotDir, "*", "state.bin"))
		for _, file := range files {
			if damaged {
				must(t, os.WriteFile(file, []byte("damaged"), 0o600))
			}
		}
		meta, content, err := taken.Open()
		must(t, err)
		must(t, s.run("b").node.Raft().Restore(meta, content, patience))
		must(t, content.Close())
		awaitShelved(t, s.node, s.shelf, "a")
	}
	s.stop()
	s.start().run("a", "c")
	if awaitShelved(t, s.node, s.shelf, "a", "c"); s.shelf.restores.Load() != 0 {
		t.Error("it has restored the snapshot a second time")
	}
}

func TestDurableRunsAloneAndAsNothingElse(t *testing.T) {
	t.Parallel()
	s := newShelved(t)
	cfg := s.open()
	func() {
		defer func() {
			if p, _ := recover().(string); !strings.Contains(p, "is a Durable") {
				t.Errorf("Group has said %q", p)
			}
		}()
		raftonce.Group(newList(), cfg.Service)
	}()
	cfg.Service = struct{ raftonce.Service }{cfg.Service}
	node := startAlone(t, cfg)
	_, _ = node.Apply(bounded(t), []byte("a"))
	harness.Receive(t, "the node to stop", node.Done())
	wantNamed(t, node.Err(), "nothing would commit it")
}

func TestOperatorsRestoreOnAFullDiskStopsTheNodeAndNotTheProcess(t *testing.T) {
	t.Parallel()
	s := newShelved(t).start().run("a")
	meta, snapshot := snapshotOf(t, s.node.Raft())
	s.run("b").compact().shelf.full.Store(true)
	if err := s.node.Raft().Restore(meta, bytes.NewReader(snapshot), patience); err == nil {
		t.Error("the Restore has succeeded")
	}
	harness.Receive(t, "the node to stop", s.node.Done())
	if err := s.node.Err(); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("the node says %v", err)
	}
}

// Raft on that leader applies nothing, and so takes no snapshot, until the follower has its log.
func TestLeaderThatHasJustStartedSendsItsStateToTheFollowerThatItNeedsForAQuorum(t *testing.T) {
	t.Parallel()
	c, shelfOf := startShelves(t)
	client, leader := c.Dial("client"), c.Leader()
	behind, third := c.IDs(leader)[0], c.IDs(leader)[1]
	c.Kill(behind)
	submitKeyed(t, client, "a", "1")
	c.Snapshot(leader)
	submitKeyed(t, client, "b", "2")
	c.Stop(leader)
	c.Kill(third)
	c.Restart(leader)
	c.Restart(behind)
	submitKeyed(t, client, "c", "3")
	awaitShelved(t, c.Node(behind), shelfOf(behind), "a", "b", "c")
}
