package clustertest_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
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
	t.Run("on Bolt", func(t *testing.T) { catchUpPastATail(t, nil) })
	t.Run("on a log that takes no gap", func(t *testing.T) { catchUpPastATail(t, onGaplessLogs()) })
}

func catchUpPastATail(t *testing.T, configure func(*raftonce.Config)) {
	c := clustertest.Start(t, clustertest.Config{Service: newList, Configure: configure})
	client := c.Dial("billing")
	appendAt(t, client, 1)

	// Dropped, not held: a request that waited for Heal would cut the tail off.
	first := c.Leader()
	reach := c.OnRPC(func(r clustertest.RPC) clustertest.Fate { return clustertest.Fate{Drop: r.To == first} })
	old, tail := strand(t, c, 100)
	appendAt(t, client, 2)
	compact(t, c, c.IDs(old))
	if applied := c.Node(c.Leader()).Status().Applied; applied >= tail {
		t.Fatalf("the snapshot is at entry %d, so the tail that ends at %d does not reach past it", applied, tail)
	}
	sent := countSnapshots(c, old)
	c.Heal()
	reach()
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

// gapless is a log that takes no gap, as raft-wal takes none.
type gapless struct{ *raft.InmemStore }

func (gapless) IsMonotonic() bool { return true }

func (s gapless) StoreLogs(entries []*raft.Log) error {
	if last, _ := s.LastIndex(); last != 0 && entries[0].Index != last+1 {
		return fmt.Errorf("entry %d cannot follow entry %d", entries[0].Index, last)
	}
	return s.InmemStore.StoreLogs(entries)
}

func onGaplessLogs() func(*raftonce.Config) {
	var logs sync.Map
	return func(c *raftonce.Config) {
		log, _ := logs.LoadOrStore(c.ID, gapless{raft.NewInmemStore()})
		c.LogStore = log.(gapless)
	}
}

func TestLogThatTakesNoGapIsGivenNoneAfterASnapshot(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList, Configure: onGaplessLogs()})
	client := c.Dial("billing")
	appendAt(t, client, 1)
	identical(t, c)
	behind := c.IDs(c.Leader())[0]
	c.Kill(behind)
	for position := 2; position < 10; position++ {
		appendAt(t, client, position)
	}
	compact(t, c, c.IDs(behind))
	c.Restart(behind)
	identical(t, c)
	c.MakeLeader(behind)
	appendAt(t, client, 10)
	identical(t, c)
}
