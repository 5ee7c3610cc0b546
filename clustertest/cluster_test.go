package clustertest_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestEachFaultMovesTheLeadAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList})
	client := c.Dial("billing")
	mute := func(id string) {
		for _, other := range c.IDs(id) {
			c.Cut(id, other)
		}
	}
	heal := func(string) { c.Heal() }
	for i, fault := range []struct{ inflict, undo func(id string) }{
		{c.Kill, c.Restart},
		{c.Stop, c.Restart},
		{c.Freeze, c.Thaw},
		{func(id string) { c.Partition(id) }, heal},
		{mute, heal},
	} {
		old := c.Leader()
		term := c.Node(old).Status().Term
		fault.inflict(old)
		appendAt(t, client, i+1)
		if now := c.Leader(); now == old || c.Node(now).Status().Term <= term {
			t.Fatalf("after fault %d, %s leads, and %s led term %d before", i, now, old, term)
		}
		fault.undo(old)
		identical(t, c)
	}
}

func TestKilledNodeRefusesAndFrozenNodeIsSilent(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: newList})
	cfg := c.ClientConfig("billing")

	c.Freeze("n1")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := cfg.Dial(ctx, cfg.Addrs[0]); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("dialling a frozen node: %v, want silence", err)
	}

	c.Kill("n1")
	if _, err := cfg.Dial(bounded(t), cfg.Addrs[0]); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialling a killed node: %v, want a refusal", err)
	}
	if thief, err := net.Listen("tcp", cfg.Addrs[0]); err == nil {
		_ = thief.Close()
		t.Error("the address of a killed node was free to take")
	}
	c.Restart("n1")
	appendAt(t, c.Dial("billing"), 1)
}

func TestLostAckAndRepeatedBatchApplyOnce(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList})
	client := c.Dial("billing")
	var lost atomic.Bool
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Kind == "Batch" {
			return clustertest.Fate{Copies: 1}
		}
		lose := f.Kind == "Acks" && f.ToClient && f.Client == "billing" && !lost.Swap(true)
		return clustertest.Fate{Drop: lose, HangUp: lose}
	})
	appendAt(t, client, 1)
	appendAt(t, client, 2)
	identical(t, c)
	if copies := c.Node("n1").Status().Duplicates; copies < 2 || !lost.Load() {
		t.Errorf("%d copies reached the log, and an ack was lost: %t", copies, lost.Load())
	}
}

func TestFollowerBehindASnapshotGetsItAndCanLead(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList})
	installs := make(chan clustertest.RPC, 1)
	c.OnRPC(func(r clustertest.RPC) clustertest.Fate {
		if _, ok := r.Response.(*raft.InstallSnapshotResponse); ok {
			offer(installs, r)
		}
		return clustertest.Fate{}
	})
	behind := c.IDs(c.Leader())[0]
	c.Kill(behind)
	client := c.Dial("billing")
	appendAt(t, client, 1)
	appendAt(t, client, 2)
	identical(t, c)
	for _, id := range c.IDs(behind) {
		c.Snapshot(id)
	}
	c.Restart(behind)
	install := harness.Receive(t, "a snapshot to be installed", installs)
	appendAt(t, client, 3)
	identical(t, c)
	if _, err := install.Repeat(); err != nil || install.To != behind {
		t.Fatalf("repeating the snapshot for %s: %v", install.To, err)
	}
	c.MakeLeader(behind)
	appendAt(t, client, 4)
	identical(t, c)
}

// doorman lists the sessions that come and go, and tells the list when asked.
type doorman struct{ list }

func (d *doorman) SessionOpened(*raftonce.Context, raftonce.Session) { d.Items = append(d.Items, "in") }

func (d *doorman) SessionEnded(*raftonce.Context, raftonce.Session, raftonce.EndReason) {
	d.Items = append(d.Items, "out")
}

func (d *doorman) Query(*raftonce.QueryContext, []byte) ([]byte, error) {
	return []byte(strings.Join(d.Items, " ")), nil
}

func TestServiceKeepsItsOptionalMethods(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: func(string) raftonce.Service { return new(doorman) }})
	_ = c.Dial("billing").Close()
	if got, err := c.Dial("shipping").Query(bounded(t), nil); string(got) != "in out in" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, ok := c.Service("n1").(*doorman); !ok {
		t.Errorf("the service is a %T", c.Service("n1"))
	}
}
