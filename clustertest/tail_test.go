package clustertest_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/clustertest"
)

// strand gives the leader a tail of entries that no other node has, and cuts it off.
func strand(t *testing.T, c *clustertest.Cluster, entries uint64) (id string, last uint64) {
	t.Helper()
	// Heartbeats still pass, so it leads for as long as this takes.
	defer c.OnRPC(func(r clustertest.RPC) clustertest.Fate {
		req, ok := r.Request.(*raft.AppendEntriesRequest)
		return clustertest.Fate{Drop: ok && len(req.Entries) > 0}
	})()
	id = c.Leader()
	last = c.Node(id).Raft().LastIndex() + entries
	for ctx := bounded(t); c.Node(id).Raft().LastIndex() < last; id = c.Leader() {
		if ctx.Err() != nil {
			t.Fatal("the leader's log does not grow")
		}
		c.Node(id).Raft().Apply([]byte("never committed"), time.Second)
	}
	c.Partition(id)
	return id, last
}

func compact(t *testing.T, c *clustertest.Cluster, ids []string) {
	t.Helper()
	want := c.Node(c.Leader()).Status().Applied
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for _, id := range ids {
		for ctx := bounded(t); c.Node(id).Status().Applied < want; <-tick.C {
			if ctx.Err() != nil {
				t.Fatalf("%s has not applied entry %d", id, want)
			}
		}
		c.Snapshot(id)
	}
}

func countSnapshots(c *clustertest.Cluster, to string) *atomic.Int64 {
	sent := new(atomic.Int64)
	c.OnRPC(func(r clustertest.RPC) clustertest.Fate {
		if _, ok := r.Response.(*raft.InstallSnapshotResponse); ok && r.To == to {
			sent.Add(1)
		}
		return clustertest.Fate{}
	})
	return sent
}

func TestOldLeaderWhoseTailReachesPastTheSnapshotCatchesUp(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList})
	client := c.Dial("billing")
	appendAt(t, client, 1)

	old, tail := strand(t, c, 100)
	appendAt(t, client, 2)
	compact(t, c, c.IDs(old))
	if applied := c.Node(c.Leader()).Status().Applied; applied >= tail {
		t.Fatalf("the snapshot is at entry %d, so the tail that ends at %d does not reach past it", applied, tail)
	}
	sent := countSnapshots(c, old)
	c.Heal()
	appendAt(t, client, 3)
	identical(t, c)
	if n := sent.Load(); n < 1 || n > 3 {
		t.Errorf("it caught up with %d snapshots, want 1 to 3", n)
	}
	c.MakeLeader(old)
	appendAt(t, client, 4)
	identical(t, c)
}

func TestOldLeaderNeverPassesOnATailThatASnapshotReplaced(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Nodes: 5, Service: newList})
	client := c.Dial("billing")
	appendAt(t, client, 1)
	behind := c.IDs(c.Leader())[0]
	c.Kill(behind)

	// The tail is longer than one request, and the snapshot lies beyond it.
	old, tail := strand(t, c, 40)
	position := 2
	for ; c.Node(c.Leader()).Status().Applied <= tail; position++ {
		appendAt(t, client, position)
	}
	compact(t, c, c.IDs(old, behind))
	c.Heal()
	identical(t, c)
	c.MakeLeader(old)

	var stale atomic.Uint64
	c.OnRPC(func(r clustertest.RPC) clustertest.Fate {
		if req, ok := r.Request.(*raft.AppendEntriesRequest); ok && r.To == behind {
			for _, entry := range req.Entries {
				if string(entry.Data) == "never committed" {
					stale.Store(entry.Index)
				}
			}
		}
		return clustertest.Fate{}
	})
	c.Restart(behind)
	appendAt(t, client, position)
	identical(t, c)
	if index := stale.Load(); index != 0 {
		t.Errorf("%s sent entry %d, which was never committed, as if it had been", old, index)
	}
}
