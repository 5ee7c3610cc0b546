package test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestClientThatIdlesForTenTTLsKeepsItsSession(t *testing.T) {
	t.Parallel()
	const ttl = 500 * time.Millisecond
	client := dial(t, startAlone(t, raftonce.Config{Service: newList(), SessionTTL: ttl}).Addr())
	elapse(10 * ttl)
	submit(t, client, "still here", "1")
}

func TestOutageLongerThanTheTTLExpiresNobody(t *testing.T) {
	t.Parallel()
	const ttl = 1500 * time.Millisecond
	c := startCluster(t, clustertest.Config{Configure: withTTL(ttl)})
	client := c.Dial("client")
	submit(t, client, "before", "1")

	for _, id := range c.IDs() {
		c.Kill(id)
	}
	during := accept(t, client, "during")
	elapse(ttl * 3 / 2)
	for _, id := range c.IDs() {
		c.Restart(id)
	}
	wantReply(t, during, "2")
	wantEverywhere(t, c, "before", "during")
}

func TestLeaderThatStalledPastATTLDoesNotExpireASessionThatMovedOn(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	c := startCluster(t, clustertest.Config{Configure: withTTL(ttl)})
	client := c.Dial("client")
	submit(t, client, "first", "1")

	stalled := c.Leader()
	c.Freeze(stalled)
	overdue := time.After(ttl)
	submit(t, client, "with the successor", "2")
	<-overdue
	c.Thaw(stalled)
	c.MakeLeader(stalled)

	submit(t, client, "back again", "3")
	wantEverywhere(t, c, "first", "with the successor", "back again")
}

func TestElectionsKeepNoDeadSessionAlive(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Configure: withTTL(300 * time.Millisecond)})
	must(t, rawOpen(t, c.Node(c.Leader()).Addr()).link.Close())
	must(t, c.CheckReplicas())

	// Each leader stays only until it has applied an entry.
	harness.WaitFor(t, "the session to expire", func() bool {
		next := c.IDs(c.Leader())[0]
		c.MakeLeader(next)
		node := c.Node(next)
		before := node.Status().Applied
		harness.WaitFor(t, "an entry", func() bool { return node.Status().Applied > before || node.Status().Sessions == 0 })
		return node.Status().Sessions == 0
	})
	wantEverywhere(t, c)
}

func TestClusterWithNoSessionWritesNothing(t *testing.T) {
	t.Parallel()
	const ttl, entriesInFlight = 16 * time.Millisecond, 4
	node := startAlone(t, raftonce.Config{Service: newList(), SessionTTL: ttl})
	elapse(10 * ttl)
	if applied := node.Status().Applied; applied != 0 {
		t.Fatalf("a cluster that never had a session has applied entry %d", applied)
	}

	rawOpen(t, node.Addr())
	harness.WaitFor(t, "the session to expire", func() bool { return node.Status().Sessions == 0 })
	last := node.Raft().LastIndex()
	elapse(30 * ttl)
	if written := node.Raft().LastIndex() - last; written > entriesInFlight {
		t.Fatalf("%d entries followed the end of the last session", written)
	}
}

func TestClientThatMissedTheEndOfItsSessionLearnsOfIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Configure: withTTL(time.Second)})
	client := c.Dial("client")
	submit(t, client, "before", "1")
	must(t, c.CheckReplicas())

	reconnect := c.OnFrame(func(clustertest.Frame) clustertest.Fate { return clustertest.Fate{Drop: true} })
	harness.WaitFor(t, "the session to expire", func() bool { return c.Node("n1").Status().Sessions == 0 })
	must(t, client.Err())
	reconnect()

	harness.Receive(t, "the client to end", client.Done())
	if err := client.Err(); !errors.Is(err, raftonce.ErrSessionExpired) || errors.Is(err, raftonce.ErrRestored) {
		t.Fatalf("Err is %v", err)
	}
	_, err := client.Submit(bounded(t), []byte("after"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrSessionExpired)
	wantEverywhere(t, c, "before")
	if sessions := c.Node("n1").Status().Sessions; sessions != 0 {
		t.Errorf("%d sessions were opened behind the caller's back", sessions)
	}
}

// With no session left there are no ticks, and so no entry for a keep-alive to ride on.
func TestNextMessageLearnsThatTheLastSessionHasEnded(t *testing.T) {
	t.Parallel()
	for name, message := range map[string]wire.Message{"keep-alive": new(wire.Ping), "command": batch(0, 1, "too late")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			service := newList()
			node := startAlone(t, raftonce.Config{Service: service, SessionTTL: 50 * time.Millisecond})
			// The leader announces an end only on a connection that has been used.
			raw := rawOpen(t, node.Addr())
			harness.WaitFor(t, "the session to expire", func() bool { return node.Status().Sessions == 0 })
			must(t, node.Raft().Barrier(patience).Error())

			raw.send(message)
			if m, err := raw.read(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				as[*wire.Ended](t, m) // unless it hangs up, the notice was still on its way
			}
			wantEnded(t, node, &wire.Resume{Session: raw.session}, wire.Expired)
			wantItems(t, service)
		})
	}
}

func wantEnded(t *testing.T, node *raftonce.Node, first wire.Message, want wire.Reason) {
	t.Helper()
	_, verdict := rawGreet(t, node.Addr(), first)
	if got := as[*wire.Ended](t, verdict).Reason; got != want {
		t.Fatalf("the session ended for reason %d; want %d", got, want)
	}
}

func TestStaleCopyOfAnOpenBringsNoOldCommandBack(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	raw := rawOpen(t, node.Addr())
	delayed := raw.resume(node.Addr(), 0)
	raw.send(batch(0, 1, "once"))
	raw.wantAcks(1, "1")
	raw.send(new(wire.Goodbye))
	as[*wire.Ended](t, raw.next())

	if again := rawOpenAs(t, node.Addr(), raw.session.ID); again.session.Epoch <= raw.session.Epoch {
		t.Fatalf("epoch %d came after %d", again.session.Epoch, raw.session.Epoch)
	}
	delayed.send(batch(0, 1, "once"))
	delayed.wantHangUp()
	wantEnded(t, node, &wire.Resume{Session: raw.session}, wire.Expired)
	wantItems(t, service, "once")
}
