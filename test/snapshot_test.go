package test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
)

// heldList is a list whose next snapshot waits at a gate as it is written.
type heldList struct {
	list
	next atomic.Pointer[gate]
}

func (l *heldList) Snapshot() (io.WriterTo, error) {
	view, err := l.list.Snapshot()
	if g := l.next.Swap(nil); g != nil {
		view = heldView{view, g}
	}
	return view, err
}

type heldView struct {
	io.WriterTo
	*gate
}

func (v heldView) WriteTo(w io.Writer) (int64, error) {
	v.reach()
	<-v.opened
	return v.WriterTo.WriteTo(w)
}

// holdSnapshot starts a snapshot, and returns once it waits at the gate.
func holdSnapshot(t *testing.T, node *raftonce.Node, service *heldList) (*gate, raft.Future) {
	g := newGate(t)
	service.next.Store(g)
	taking := node.Raft().Snapshot()
	harness.Receive(t, "the snapshot to begin", g.reached)
	return g, taking
}

// starve keeps entries and snapshots from a node, which goes on hearing heartbeats.
func starve(c *clustertest.Cluster, id string) (feed func()) {
	return c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		request, appends := rpc.Request.(*raft.AppendEntriesRequest)
		_, installs := rpc.Request.(*raft.InstallSnapshotRequest)
		return clustertest.Fate{Drop: rpc.To == id && (installs || appends && request.PrevLogEntry > 0)}
	})
}

// See hashicorp/raft#248.
func TestOwnSnapshotThatEndsAfterANewerOneWasInstalledTakesNothingBack(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Configure: withoutTimeouts, Service: func(string) raftonce.Service { return new(heldList) }})
	client, leader := c.Dial("client"), c.Leader()
	slow, other := c.IDs(leader)[0], c.IDs(leader)[1]
	submit(t, client, "a", "1")
	must(t, c.CheckReplicas())
	node := c.Node(slow)
	g, own := holdSnapshot(t, node, c.Service(slow).(*heldList))

	feed := starve(c, slow)
	submit(t, client, "b", "2")
	submit(t, client, "c", "3")
	c.Snapshot(leader)
	feed()
	installed := c.Node(leader).Raft().Stats()["last_snapshot_index"]
	harness.WaitFor(t, "the snapshot to be installed", func() bool { return node.Raft().Stats()["last_snapshot_index"] == installed })
	g.open()
	_ = own.Error() // it may fail, as it is of no use
	if last := node.Raft().Stats()["last_snapshot_index"]; last != installed {
		t.Errorf("raft has gone back from the snapshot at entry %s to that at %s", installed, last)
	}

	feed = starve(c, other)
	submit(t, client, "d", "4")
	c.Kill(leader)
	feed()
	submit(t, client, "e", "5")
}

func snapshotOf(t testing.TB, r *raft.Raft) (*raft.SnapshotMeta, []byte) {
	t.Helper()
	taking := r.Snapshot()
	must(t, taking.Error())
	meta, source, err := taking.Open()
	must(t, err)
	content, err := io.ReadAll(source)
	must(t, errors.Join(err, source.Close()))
	return meta, content
}

func TestFollowersThatGotOnlyPartOfALostRestoreAreReadyAgain(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		old, first, second := b.roles()
		applyMany(t, old, 5000, 16)
		meta, content := snapshotOf(t, old.Raft())
		meta.Index += 100_000
		first.rate.Store(4 << 10)
		second.rate.Store(4 << 10)
		go func() { _ = old.Raft().Restore(meta, bytes.NewReader(content), 0) }()
		b.within(time.Minute, "the snapshot to be on its way", func() bool {
			partial, _ := filepath.Glob(filepath.Join(first.dir, "..", "*", "snapshots", "*.tmp"))
			return len(partial) == 2
		})
		must(t, old.Close())
		first.rate.Store(0)
		second.rate.Store(0)
		b.within(time.Minute, "both to be ready", func() bool { return first.Ready() == nil && second.Ready() == nil })
	})
}

func TestLeaderThatIsDeposedDuringARestoreDoesNotRunOnWithIt(t *testing.T) {
	t.Parallel()
	for name, story := range map[string]struct {
		ahead uint64
		cut   bool
	}{
		"from its own past":                           {},
		"from a longer log":                           {ahead: 1000},
		"when its successor can send only a snapshot": {ahead: 1000, cut: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{})
			client := c.Dial("client")
			submit(t, client, "a", "1")
			must(t, c.CheckReplicas())
			old := c.Leader()
			node, service := c.Node(old), listOf(c, old)
			meta, content := snapshotOf(t, node.Raft())
			meta.Index += story.ahead
			submit(t, client, "b", "2")

			heal := c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
				return clustertest.Fate{Drop: rpc.From == old || rpc.To == old}
			})
			if node.Raft().Restore(meta, bytes.NewReader(content), patience) == nil {
				t.Fatal("the restore has committed")
			}
			if len(service.all()) != 1 {
				t.Skip("the node lost its lead before the restore began")
			}
			submit(t, client, "c", "3")
			if story.cut {
				c.Snapshot(c.Leader())
			}
			heal()
			submit(t, client, "d", "4")

			harness.WaitFor(t, "it to stop", func() bool { return node.Err() != nil || len(service.all()) > 1 || node.Ready() == nil })
			wantItems(t, service, "a")
			harness.Receive(t, "it to stop", node.Done())
			wantMention(t, node.Err(), "Restore", "never committed", "move the directory aside")
			c.Wipe(old)
			c.Restart(old)
			c.AwaitReady(old)
			wantEverywhere(t, c, "a", "b", "c", "d")
		})
	}
}

func TestBackupObeysItsContextWhileAnotherSnapshotRuns(t *testing.T) {
	t.Parallel()
	service := new(heldList)
	node := startAlone(t, raftonce.Config{Service: service})
	submit(t, dial(t, node.Addr()), "a", "1")
	g, _ := holdSnapshot(t, node, service)
	for range 2 {
		result := make(chan error, 1)
		go func() { result <- node.Backup(brief(t), io.Discard) }()
		wantCause(t, harness.Receive(t, "the backup to give up", result), context.DeadlineExceeded)
	}
	g.open()
	must(t, node.Backup(bounded(t), io.Discard))
}

func TestFrequentBackupsDoNotKeepTheLogFromBeingCut(t *testing.T) {
	t.Parallel()
	const size, budget = 1 << 10, 200 << 10
	store := raft.NewInmemStore()
	node := startAlone(t, raftonce.Config{Service: sink{}, SnapshotBytes: budget, LogStore: store, StableStore: store})
	for i := range 3 * budget / size {
		_, err := node.Apply(bounded(t), make([]byte, size))
		if must(t, err); i%50 == 0 {
			must(t, node.Backup(bounded(t), io.Discard))
		}
	}
	harness.WaitFor(t, "the log to be cut", func() bool {
		first, _ := store.FirstIndex()
		return (node.Raft().LastIndex()-first)*size < 2*budget
	})
}

func TestEntriesOfRaftsOwnAreCompactedToo(t *testing.T) {
	inBubble(t, func(c *raftonce.Config) { c.SnapshotBytes = 20 << 10 }, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		for range 1000 {
			must(t, leader.Raft().Barrier(0).Error())
		}
		b.within(time.Minute, "the log to be cut", func() bool {
			first, _ := leader.disk.FirstIndex()
			return first > 1
		})
	})
}

// attachService returns a node on a raft of its own, and that raft's log.
func attachService(t *testing.T, service raftonce.Service) (*raftonce.Node, raft.LogStore) {
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput = "a", io.Discard
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = heartbeatTimeout/20, heartbeatTimeout/20, heartbeatTimeout/20
	addr, network := raft.NewInmemTransport("")
	store, machine := raft.NewInmemStore(), fsm.New(service, quiet)
	r, err := raft.NewRaft(config, machine, store, store, raft.NewInmemSnapshotStore(), network)
	must(t, err)
	t.Cleanup(func() { must(t, r.Shutdown().Error()) })
	must(t, r.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: addr}}}).Error())
	node, err := raftonce.Attach(r, machine, raftonce.AttachConfig{Logger: quiet})
	must(t, err)
	t.Cleanup(func() { must(t, node.Close()) })
	awaitReady(t, node)
	return node, store
}

// exceedBudget writes more than an attached node lets its log grow by.
func exceedBudget(t *testing.T, node *raftonce.Node) {
	for range 140 {
		_, err := node.Apply(bounded(t), make([]byte, 512<<10))
		must(t, err)
	}
}

func hasUsualTrailingLogs(node *raftonce.Node) bool {
	return node.Raft().ReloadableConfig().TrailingLogs == raft.DefaultConfig().TrailingLogs
}

func TestAttachedServiceIsCompactedByBytes(t *testing.T) {
	t.Parallel()
	node, log := attachService(t, sink{})
	exceedBudget(t, node)
	harness.WaitFor(t, "the log to be cut", func() bool {
		first, _ := log.FirstIndex()
		return first > 1 && hasUsualTrailingLogs(node)
	})
}

type heldSink struct{ heldList }

func (*heldSink) Apply(*raftonce.Context, []byte) ([]byte, error) { return nil, nil }

func TestAttachedNodeClosesWhileItsProgramsOwnSnapshotRuns(t *testing.T) {
	t.Parallel()
	service := new(heldSink)
	node, _ := attachService(t, service)
	g, _ := holdSnapshot(t, node, &service.heldList)
	defer g.open()
	exceedBudget(t, node)
	harness.WaitFor(t, "a snapshot to be due", func() bool { return !hasUsualTrailingLogs(node) })
	closed := make(chan error, 1)
	go func() { closed <- node.Close() }()
	if must(t, harness.Receive(t, "Close", closed)); !hasUsualTrailingLogs(node) {
		t.Error("the program's TrailingLogs was not put back")
	}
}
