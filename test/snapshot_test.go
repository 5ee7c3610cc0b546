package test

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/waitfor"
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
	waitfor.Value(t, "the snapshot to begin", g.reached)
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
	waitfor.True(t, "the snapshot to be installed", func() bool { return node.Raft().Stats()["last_snapshot_index"] == installed })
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

func TestLeaderThatIsDeposedDuringARestoreDoesNotRunOnWithIt(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]uint64{"from its own past": 0, "from a longer log": 1000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{})
			client := c.Dial("client")
			submit(t, client, "a", "1")
			must(t, c.CheckReplicas())
			old := c.Leader()
			node, service := c.Node(old), listOf(c, old)
			taking := node.Raft().Snapshot()
			must(t, taking.Error())
			meta, source, err := taking.Open()
			must(t, err)
			content, err := io.ReadAll(source)
			must(t, err)
			must(t, source.Close())
			meta.Index += ahead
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
			heal()
			submit(t, client, "d", "4")

			waitfor.True(t, "it to stop", func() bool { return node.Err() != nil || len(service.all()) > 1 || node.Ready() == nil })
			wantItems(t, service, "a")
			waitfor.Value(t, "it to stop", node.Done())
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
		wantCause(t, waitfor.Value(t, "the backup to give up", result), context.DeadlineExceeded)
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
	waitfor.True(t, "the log to be cut", func() bool {
		first, _ := store.FirstIndex()
		return (node.Raft().LastIndex()-first)*size < 2*budget
	})
}

func TestAttachedServiceIsCompactedByBytes(t *testing.T) {
	t.Parallel()
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput = "a", io.Discard
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = heartbeatTimeout/20, heartbeatTimeout/20, heartbeatTimeout/20
	addr, network := raft.NewInmemTransport("")
	store, machine := raft.NewInmemStore(), fsm.New(sink{}, quiet)
	r, err := raft.NewRaft(config, machine, store, store, raft.NewInmemSnapshotStore(), network)
	must(t, err)
	defer func() { must(t, r.Shutdown().Error()) }()
	must(t, r.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: addr}}}).Error())
	node, err := raftonce.Attach(r, machine, raftonce.AttachConfig{Logger: quiet})
	must(t, err)
	defer func() { must(t, node.Close()) }()
	awaitReady(t, node)

	for range 140 {
		_, err := node.Apply(bounded(t), make([]byte, 512<<10))
		must(t, err)
	}
	waitfor.True(t, "the log to be cut", func() bool {
		first, _ := store.FirstIndex()
		return first > 1 && r.ReloadableConfig().TrailingLogs == config.TrailingLogs
	})
}
