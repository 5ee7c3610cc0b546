package test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
)

func toolFor(c *clustertest.Cluster) *admin.Client {
	cfg := c.ClientConfig("tool")
	return &admin.Client{Addrs: cfg.Addrs, Dialer: tcp.Dialer{Connect: cfg.Dial}}
}

func TestADivergedNodeIsMendedUnderLoadAndNoClientNotices(t *testing.T) {
	t.Parallel()
	spoil := map[string]func(raftonce.Service){
		"in memory": func(s raftonce.Service) { _, _ = s.Apply(new(raftonce.Context), []byte("stray")) },
		"on disk": func(s raftonce.Service) {
			if tx, err := s.(*shelf).Tx(); err == nil {
				_, _ = addItem(tx, []byte("stray"))
			}
		},
	}
	for name, start := range map[string]func(*testing.T) *clustertest.Cluster{
		"in memory": func(t *testing.T) *clustertest.Cluster { return startCluster(t, clustertest.Config{}) },
		"on disk":   func(t *testing.T) *clustertest.Cluster { c, _ := startShelves(t); return c },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t)
			c.MakeLeader("n1")
			client := c.Dial("client")
			submitKeyed(t, client, "first", "1")
			must(t, c.CheckReplicas())
			must(t, c.Node("n3").ReadStale(func() { spoil[name](c.Service("n3")) }))

			loaded, stop := context.WithCancel(t.Context())
			var load sync.WaitGroup
			defer load.Wait()
			defer stop()
			load.Go(func() {
				for i := 2; loaded.Err() == nil; i++ {
					if reply, err := client.Submit(bounded(t), fmt.Append(nil, i)); err != nil || string(reply) != strconv.Itoa(i) {
						t.Errorf("command %d got %q and the error %v", i, reply, err)
						return
					}
				}
			})
			harness.WaitFor(t, "n3 to diverge", func() bool { return c.Node("n3").Status().DivergedAt != 0 })
			must(t, toolFor(c).Mend(bounded(t), "n3"))
			if stop(); c.Node("n3").Status().DivergedAt != 0 {
				t.Error("the node still says that it has diverged")
			}
			load.Wait()
			c.Kill("n3")
			c.Restart("n3")
			c.MakeLeader("n3")
			submitKeyed(t, client, "first", "1")
			last := c.Node("n3").Status().Commands + 1
			submitKeyed(t, client, "last", fmt.Sprint(last))
			harness.WaitFor(t, "equal hashes", func() bool { return c.Node("n1").Status().Hash == c.Node("n3").Status().Hash })
		})
	}
}

func TestMendSaysWhyNotAndLeavesTheFollowerGoing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	c.MakeLeader("n1")
	tool, client := toolFor(c), c.Dial("client")
	wantMention(t, tool.Mend(bounded(t), "n1"), "leads", "raftonce transfer")
	wantMention(t, tool.Mend(bounded(t), "n9"), "not a member")
	c.Stop("n2")
	wantMention(t, tool.Mend(bounded(t), "n2"), "does not answer")
	wantMention(t, tool.Mend(bounded(t), "n3"), "no quorum", `node "n2"`)
	c.Restart("n2")
	brief, cancel := context.WithTimeout(t.Context(), 2*time.Millisecond)
	defer cancel()
	_ = tool.Mend(brief, "n2") // wherever it is cut off
	submit(t, client, "a", "1")
	wantEverywhere(t, c, "a")
}

func TestAFollowerThatDiesInAMendCanBeReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	c.MakeLeader("n1")
	submit(t, c.Dial("client"), "a", "1")
	sending, dead := make(chan struct{}), make(chan struct{})
	reached := sync.OnceFunc(func() { close(sending) })
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		if _, is := rpc.Request.(*raft.InstallSnapshotRequest); is && rpc.Response == nil {
			reached()
			return clustertest.Fate{Until: dead}
		}
		return clustertest.Fate{}
	})
	mended := make(chan error, 1)
	ctx, cancel := context.WithCancel(t.Context()) // the tool's own timeout is an hour
	defer cancel()
	go func() { mended <- toolFor(c).Mend(ctx, "n3") }()
	harness.Receive(t, "the snapshot", sending)
	c.Kill("n3")
	close(dead)

	soon, stop := context.WithTimeout(t.Context(), 15*time.Second)
	defer stop()
	if err := toolFor(c).Remove(soon, "n3"); err != nil {
		t.Errorf("the dead node cannot be removed: %v; the mend has returned: %t", err, len(mended) > 0)
	}
}

func TestMendsThatRaceWithLagTransfersAndSnapshotsAreRealAndLoseNothing(t *testing.T) {
	t.Parallel()
	c, shelfOf := startShelves(t)
	client := c.Dial("client")
	loaded, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for i := 1; loaded.Err() == nil; i++ {
			if reply, err := client.Submit(bounded(t), fmt.Append(nil, i)); err != nil || string(reply) != fmt.Sprint(i) {
				t.Errorf("command %d got %q and the error %v", i, reply, err)
				return
			}
		}
	})
	var lag atomic.Bool
	c.OnRPC(func(rpc clustertest.RPC) (fate clustertest.Fate) {
		if req, is := rpc.Request.(*raft.AppendEntriesRequest); is && rpc.To == "n3" && len(req.Entries) > 0 && lag.Load() {
			fate.Delay = 150 * time.Millisecond
		}
		return fate
	})
	for round := range 12 {
		lag.Store(round%2 == 1)
		c.MakeLeader("n1")
		before := shelfOf("n3").restores.Load()
		var race sync.WaitGroup
		race.Go(func() {
			switch elapse(time.Duration(round) * time.Millisecond); round % 3 {
			case 1:
				_, _ = toolFor(c).Transfer(bounded(t), "n2")
			case 2:
				_, _ = c.Node("n1").Raft().Snapshot().Error(), c.Node("n3").Raft().Snapshot().Error()
			}
		})
		err := toolFor(c).Mend(bounded(t), "n3")
		if err == nil && shelfOf("n3").restores.Load() == before {
			t.Errorf("round %d: mended with no Restore", round)
		} else if err != nil {
			t.Logf("round %d: %v", round, err)
		}
		race.Wait()
	}
	lag.Store(false)
	stop()
	load.Wait()
	must(t, c.CheckReplicas())
}

// diverge spoils the lists of some nodes while n1 leads, and waits until the followers that differ from it say so.
func diverge(t *testing.T, c *clustertest.Cluster, client *raftonce.Client, spoilt ...string) {
	c.MakeLeader("n1")
	submit(t, client, "a", "1")
	must(t, c.CheckReplicas())
	for _, id := range spoilt {
		must(t, c.Node(id).ReadStale(func() { _, _ = c.Service(id).Apply(new(raftonce.Context), []byte("stray")) }))
	}
	harness.WaitFor(t, "n2 and n3 to diverge", func() bool {
		_, err := client.Submit(bounded(t), []byte("more"))
		must(t, err)
		return c.Node("n2").Status().DivergedAt != 0 && c.Node("n3").Status().DivergedAt != 0
	})
}

func TestAMendDoesNotGoOnFromAnotherLeaderThatHasDiverged(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	diverge(t, c, c.Dial("client"), "n2", "n3")
	sending, deposed := make(chan struct{}), make(chan struct{})
	reached := sync.OnceFunc(func() { close(sending) })
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		if _, is := rpc.Request.(*raft.InstallSnapshotRequest); is && rpc.From == "n1" {
			reached()
			return clustertest.Fate{Until: deposed}
		}
		return clustertest.Fate{}
	})
	mended := make(chan error, 1)
	go func() { mended <- toolFor(c).Mend(bounded(t), "n3") }()
	harness.Receive(t, "the snapshot", sending)
	c.MakeLeader("n2")
	close(deposed)
	if err := harness.Receive(t, "the mend", mended); err == nil && slices.Contains(listOf(c, "n3").all(), "stray") {
		t.Errorf("n3 is called mended, has DivergedAt %d, and holds %q; n1 holds %q", c.Node("n3").Status().DivergedAt, listOf(c, "n3").all(), listOf(c, "n1").all())
	}
}

func TestNoNodeSaysDivergedOnceAWrongLeaderIsMended(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client := c.Dial("client")
	diverge(t, c, client, "n1")
	c.MakeLeader("n2") // as the tool advises
	must(t, toolFor(c).Mend(bounded(t), "n1"))
	must(t, toolFor(c).Mend(bounded(t), "n3"))
	for _, cmd := range numbered("c", 10) {
		_, err := client.Submit(bounded(t), []byte(cmd))
		must(t, err)
	}
	if at := c.Node("n2").Status().DivergedAt; at != 0 {
		t.Errorf("all have the state of n2, which still has DivergedAt %d; to mend it says: %v", at, toolFor(c).Mend(bounded(t), "n2"))
	}
}
