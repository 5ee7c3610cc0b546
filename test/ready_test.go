package test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// withoutTimeouts leaves a cluster no way to elect but the quick ones.
func withoutTimeouts(c *raftonce.Config) {
	c.TuneRaft = func(c *raft.Config) {
		c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = time.Hour, time.Hour, time.Hour
	}
}

func awaitAllReady(t *testing.T, c *clustertest.Cluster) {
	t.Helper()
	for _, id := range c.IDs() {
		awaitReady(t, c.Node(id))
	}
}

func TestNodeIsNotReadyWithoutALeaderNorOnceClosed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	awaitAllReady(t, c)
	leader := c.Leader()
	node := c.Node(leader)
	c.Partition(leader)
	awaitNotReady(t, node, "no leader")
	c.Heal()
	awaitReady(t, node)
	c.Stop(leader)
	wantMention(t, node.Ready(), raftonce.ErrClosed.Error())
}

func TestFollowerThatIsFarBehindIsNotReady(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Configure: withoutTimeouts})
	leader := c.Leader()
	behind := c.IDs(leader)[0]
	awaitAllReady(t, c)
	c.Kill(behind)
	r := c.Node(leader).Raft()
	limit := r.LastIndex() + 100
	var barriers []raft.Future
	for range 1000 {
		barriers = append(barriers, r.Barrier(patience))
	}
	harness.WaitFor(t, "the entries to commit", func() bool { return r.CommitIndex() >= limit+900 })
	for _, barrier := range barriers {
		must(t, barrier.Error())
	}

	release := make(chan struct{})
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		request, ok := rpc.Request.(*raft.AppendEntriesRequest)
		if ok && rpc.To == behind && slices.ContainsFunc(request.Entries, func(l *raft.Log) bool { return l.Index == limit }) {
			return clustertest.Fate{Until: release}
		}
		return pass
	})
	c.Restart(behind)
	node := c.Node(behind)
	harness.WaitFor(t, "the follower to apply a part", func() bool { return node.Raft().AppliedIndex() >= limit-50 })
	wantMention(t, node.Ready(), "catching up")
	close(release)
	awaitReady(t, node)
}

func TestNodeThatStillReplaysIsNotReadyAndIsNotHandedTheLead(t *testing.T) {
	t.Parallel()
	var slow atomic.Pointer[string]
	release := make(chan struct{})
	c := startCluster(t, clustertest.Config{Configure: withoutTimeouts, Service: func(id string) raftonce.Service {
		return &list{then: func(*raftonce.Context, string) ([]byte, error) {
			if who := slow.Load(); who != nil && *who == id {
				<-release
			}
			return nil, nil
		}}
	}})
	finish := sync.OnceFunc(func() { close(release) })
	defer finish()
	leader := c.Leader()
	followers := c.IDs(leader)
	for range 20 {
		_, err := c.Node(leader).Apply(bounded(t), nil)
		must(t, err)
	}
	last := c.Node(leader).Status().Applied
	c.Kill(followers[0])
	slow.Store(&followers[0])
	c.Restart(followers[0])
	node := c.Node(followers[0])
	harness.WaitFor(t, "raft to queue the log for the service", func() bool { return node.Raft().AppliedIndex() >= last })
	wantMention(t, node.Ready(), "catching up")

	c.Stop(leader)
	if state := node.Raft().State(); state != raft.Follower {
		t.Errorf("the node that still replays is a %v", state)
	}
	finish()
	awaitReady(t, node)
}

func TestLeaderThatCannotAppendIsNotReadyAndStepsAside(t *testing.T) {
	t.Parallel()
	const short = time.Second
	c := startCluster(t, clustertest.Config{Configure: func(c *raftonce.Config) {
		c.TuneRaft = func(c *raft.Config) {
			c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = short, short, short
		}
	}})
	client := c.Dial("client")
	node := c.Node(c.Leader())
	setElectionTimeout := func(timeout time.Duration) {
		timeouts := node.Raft().ReloadableConfig()
		timeouts.ElectionTimeout = timeout
		must(t, node.Raft().ReloadConfig(timeouts))
	}
	setElectionTimeout(time.Hour)

	// Raft refuses all writes while a transfer lasts, and this one never ends.
	held := make(chan struct{})
	hold := sync.OnceFunc(func() { close(held) })
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		if _, ok := rpc.Request.(*raft.TimeoutNowRequest); ok {
			hold()
			return clustertest.Fate{Until: t.Context().Done(), Drop: true}
		}
		return pass
	})
	node.Raft().LeadershipTransfer()
	harness.Receive(t, "the transfer to begin", held)
	pending := accept(t, client, "x")
	awaitNotReady(t, node, "has not appended")

	// The node's patience with itself follows this timeout.
	setElectionTimeout(short)
	wantReply(t, pending, "1")
}
