package test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestLostAckIsOutcomeUnknownWhateverLaterAttemptsHear(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client := c.Dial("client")
	lost, _ := loseAck(c, "client")
	var redirects atomic.Int32
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Kind == "Redirect" && isClosed(lost) {
			redirects.Add(1)
		}
		return pass
	})
	pending := accept(t, client, "committed")
	harness.WaitFor(t, `several answers of "not leader"`, func() bool { return redirects.Load() >= 4 })

	_, err := pending.Wait(brief(t))
	wantOutcome(t, err, raftonce.ErrUnknownOutcome, context.DeadlineExceeded)
	must(t, client.Close())
	_, err = pending.Wait(bounded(t))
	wantOutcome(t, err, raftonce.ErrUnknownOutcome, raftonce.ErrClosed)
	wantEverywhere(t, c, "committed")
}

// register is a list whose commands, "old>new", each compare and set one value,
// which starts as "a". The reply is the value found.
func register(string) raftonce.Service {
	l := newList()
	l.then = func(*raftonce.Context, string) ([]byte, error) {
		found, value := "", "a"
		for _, cmd := range l.all() {
			found = value
			if next, matches := strings.CutPrefix(cmd, value+">"); matches {
				value = next
			}
		}
		return []byte(found), nil
	}
	return l
}

func TestRetriedCompareAndSetDoesNotUndoALaterWrite(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: register})
	first, second := c.Dial("first"), c.Dial("second")
	lost, reconnect := loseAck(c, "first")
	pending := accept(t, first, "a>b")
	harness.Receive(t, "the ack", lost)

	submit(t, second, "b>a", "b")
	reconnect()
	wantReply(t, pending, "a")
	submit(t, second, "look", "a")
	wantEverywhere(t, c, "a>b", "b>a", "look")
}

func TestNodeThatOnlySawTheSnapshotAnswersARetryWithTheFirstReply(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client := c.Dial("client")
	late := c.IDs(c.Leader())[0]
	c.Kill(late)
	// A request that was built before the compaction would bring it the entry.
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		return clustertest.Fate{Drop: rpc.To == late && carries(rpc, "compacted") && rpc.Response == nil}
	})
	lost, reconnect := loseAck(c, "client")
	pending := accept(t, client, "compacted")
	harness.Receive(t, "the ack", lost)

	must(t, c.CheckReplicas())
	for _, id := range c.IDs(late) {
		c.Snapshot(id)
	}
	c.Restart(late)
	must(t, c.CheckReplicas())
	c.MakeLeader(late)
	reconnect()

	wantReply(t, pending, "1")
	wantEverywhere(t, c, "compacted")
	if calls := listOf(c, late).applyCalls(); calls != 0 {
		t.Errorf("the new leader called its service %d times", calls)
	}
}

func TestFollowerWithAnotherConfigReplaysToTheSameState(t *testing.T) {
	t.Parallel()
	var strict atomic.Bool
	c := startCluster(t, clustertest.Config{Configure: func(c *raftonce.Config) {
		if strict.Load() {
			c.SessionTTL = 10 * time.Millisecond
			c.Limits = raftonce.Limits{MaxMessageBytes: 1, MaxSessions: 1, WindowCommands: 1, WindowBytes: 1}
		}
	}})
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Kind == "Batch" {
			return clustertest.Fate{Copies: 1}
		}
		return pass
	})
	first, second := c.Dial("first"), c.Dial("second")
	cmds := numbered("c", 20)
	wantPositions(t, acceptAll(t, first, cmds[:10]), 1)
	elapse(50 * time.Millisecond) // several of the TTLs that the follower will have
	wantPositions(t, acceptAll(t, second, cmds[10:]), 11)

	follower := c.IDs(c.Leader())[0]
	strict.Store(true)
	c.Restart(follower)
	wantEverywhere(t, c, cmds...)
	harness.WaitFor(t, "the follower to have seen the copies", func() bool { return c.Node(follower).Status().Duplicates > 0 })
	if sessions := c.Node(follower).Status().Sessions; sessions != 2 {
		t.Errorf("the follower has %d sessions; want 2", sessions)
	}
}

func TestApplyThatBlocksForThreeTTLsRunsOnce(t *testing.T) {
	t.Parallel()
	const ttl = time.Second
	g := newGate(t)
	c := startCluster(t, clustertest.Config{Service: func(string) raftonce.Service { return g.list() }, Configure: withTTL(ttl)})
	client := c.Dial("client")
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		switch {
		case f.Kind == "Batch":
			return clustertest.Fate{Copies: 2}
		case f.Kind == "Pong" && isClosed(g.reached) && !isClosed(g.opened):
			return sever
		}
		return pass
	})
	pending := accept(t, client, "hold")
	harness.Receive(t, "the service to block", g.reached)
	elapse(3 * ttl)
	if isClosed(pending.Done()) {
		t.Fatal("the command was settled while it was still running")
	}

	g.open()
	wantReply(t, pending, "1")
	submit(t, client, "next", "2")
	wantEverywhere(t, c, "hold", "next")
}

func TestCopyOnASecondConnectionGetsNoAckBeforeTheCommit(t *testing.T) {
	t.Parallel()
	c, leader := startSteadyCluster(t)
	first := rawOpen(t, c.Node(leader).Addr())
	second := first.resume(c.Node(leader).Addr(), 0)
	held, commit := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(held) })
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		if !carries(rpc, "uncommitted") {
			return pass
		}
		hold()
		return clustertest.Fate{Until: commit}
	})

	first.send(batch(0, 1, "uncommitted"))
	harness.Receive(t, "the leader to replicate the command", held)
	second.send(batch(0, 1, "uncommitted"))
	first.wantHangUp()
	must(t, second.link.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	if m, err := second.link.ReadMessage(wire.MaxFrame); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("before the commit, got %T and the error %v", m, err)
	}

	close(commit)
	second.wantAcks(1, "1")
	wantEverywhere(t, c, "uncommitted")
}
