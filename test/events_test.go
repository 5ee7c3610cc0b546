package test

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func subscribe(t testing.TB, client *raftonce.Client) *raftonce.Subscription {
	t.Helper()
	subscription, err := client.Subscribe(bounded(t))
	must(t, err)
	return subscription
}

// sends returns the commands by which a script sends these events.
func sends(to *raftonce.Client, events ...string) (cmds []string) {
	for _, event := range events {
		cmds = append(cmds, fmt.Sprintf("send %d %s", to.Session(), event))
	}
	return cmds
}

func nextEvent(t testing.TB, s *raftonce.Subscription) (event []byte, open bool) {
	t.Helper()
	select {
	case event, open = <-s.Events():
	case <-time.After(patience):
		t.Fatal("gave up waiting for an event")
	}
	return event, open
}

func wantEvents(t testing.TB, s *raftonce.Subscription, want ...string) {
	t.Helper()
	for _, want := range want {
		if got, open := nextEvent(t, s); !open || string(got) != want {
			t.Fatalf("got the event %.40q, and Err is %v; want %.40q", got, s.Err(), want)
		}
	}
}

func wantEnd(t testing.TB, s *raftonce.Subscription, cause error) {
	t.Helper()
	if got, open := nextEvent(t, s); open {
		t.Fatalf("got the event %.40q; want the end", got)
	}
	wantCause(t, s.Err(), cause)
}

func TestEventsArriveOnceAndInOrderThoughFramesAreLostAndTheLeaderDies(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts})
	subscriber, sender := c.Dial("subscriber"), c.Dial("sender")
	subscription := subscribe(t, subscriber)
	var frames atomic.Int64
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Client != "subscriber" || !f.ToClient || !bytes.Contains(f.Content, []byte("event")) {
			return pass
		}
		return []clustertest.Fate{pass, sever, {Copies: 1}, {HangUp: true}}[frames.Add(1)%4]
	})

	events := numbered("event", 1000)
	for from := 0; from < 700; from += 100 {
		acceptAll(t, sender, sends(subscriber, events[from:from+100]...))
		wantEvents(t, subscription, events[from:from+100]...)
	}
	acceptAll(t, sender, sends(subscriber, events[700:]...))
	leader := c.Leader()
	c.Kill(leader)
	wantEvents(t, subscription, events[700:]...)
	perform(t, sender, sends(subscriber, "last")...)
	wantEvents(t, subscription, "last")

	if frames.Load() < 4 {
		t.Errorf("only %d frames met the faults", frames.Load())
	}
	c.Restart(leader)
	harness.WaitFor(t, "collected events to leave the state", func() bool { return c.Node(c.Leader()).Status().Events == 0 })
	must(t, c.CheckReplicas())
}

func TestSubscriberThatSeesAHoleAsksAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1, Service: scripts})
	subscriber := c.Dial("subscriber")
	subscription := subscribe(t, subscriber)
	var dropped atomic.Bool
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		return clustertest.Fate{Drop: f.ToClient && bytes.Contains(f.Content, []byte("dropped")) && !dropped.Swap(true)}
	})
	perform(t, subscriber, sends(subscriber, "dropped")...)
	harness.WaitFor(t, "the frame to be dropped", dropped.Load)
	perform(t, subscriber, sends(subscriber, "next")...)
	wantEvents(t, subscription, "dropped", "next")
}

func TestEventsOfAnySizeGoOnlyToTheirOwnSession(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newScript()})
	a, b := dial(t, node.Addr()), dial(t, node.Addr())
	ofA, ofB := subscribe(t, a), subscribe(t, b)
	large := strings.Repeat("x", 300_000)
	events := []string{"", large + "1", "small", large + "2", large + "3", ""}

	perform(t, b, strings.Join(sends(a, events...), ";"))
	perform(t, a, sends(b, "other")...)
	wantEvents(t, ofA, events...)
	wantEvents(t, ofB, "other")
}

func TestNewSubscriptionGetsNothingOfAnEarlierOne(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newScript()})
	client := dial(t, node.Addr())
	submit(t, client, sends(client, "before any")[0], "false")

	for _, round := range numbered("round", 5) {
		subscription := subscribe(t, client)
		_, err := client.Subscribe(bounded(t))
		wantOutcome(t, err, raftonce.ErrNotApplied)
		perform(t, client, sends(client, round, "unread", "unread")...)
		wantEvents(t, subscription, round)
		acceptAll(t, client, sends(client, "in flight"))
		subscription.Close()
	}
	submit(t, client, sends(client, "after the last")[0], "false")
	if events := node.Status().Events; events != 0 {
		t.Errorf("%d events are kept for nobody", events)
	}
}

func TestSubscribeThatWasGivenUpOnLeavesNoSubscription(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	client := dial(t, startAlone(t, raftonce.Config{Service: script{g.list()}}).Addr())
	accept(t, client, "hold")
	_, err := client.Subscribe(brief(t))
	wantOutcome(t, err, raftonce.ErrNotApplied)
	g.open()

	submit(t, client, sends(client, "unwanted")[0], "false")
	subscription := subscribe(t, client)
	perform(t, client, sends(client, "wanted")...)
	wantEvents(t, subscription, "wanted")
}

func TestSubscriberThatFallsBehindGetsWhatWasKeptAndThenAnError(t *testing.T) {
	t.Parallel()
	const kept = 5
	node := startAlone(t, raftonce.Config{Service: newScript(), Limits: raftonce.Limits{MaxEventBytes: kept * (64 + len("event1"))}})
	client := dial(t, node.Addr())
	subscription := subscribe(t, client)
	events := numbered("event", kept+3)
	for i, cmd := range sends(client, events...) {
		submit(t, client, cmd, fmt.Sprint(i < kept))
	}
	must(t, subscription.Err())

	// Taking some makes room, but a later event would follow a hole.
	wantEvents(t, subscription, events[:2]...)
	submit(t, client, sends(client, "after the hole")[0], "false")
	wantEvents(t, subscription, events[2:kept]...)
	wantEnd(t, subscription, raftonce.ErrFellBehind)

	subscription = subscribe(t, client)
	for _, event := range numbered("kept-up", 3*kept) {
		harness.WaitFor(t, "the floor to reach the log", func() bool {
			wantAnswer(t, client, "repeat 0 x", "")
			return node.Status().Events == 0
		})
		perform(t, client, sends(client, event)...)
		wantEvents(t, subscription, event)
	}
}

func TestSubscriptionEndsWithItsSession(t *testing.T) {
	t.Parallel()
	for cause, end := range map[error]func(*testing.T, *raftonce.Node, *raftonce.Client){
		raftonce.ErrClosed: func(t *testing.T, _ *raftonce.Node, client *raftonce.Client) { must(t, client.Close()) },
		raftonce.ErrFenced: func(t *testing.T, node *raftonce.Node, _ *raftonce.Client) { dialAs(t, node, "name") },
		raftonce.ErrSessionExpired: func(t *testing.T, node *raftonce.Node, client *raftonce.Client) {
			expireSessions(t, node)
			_, err := client.Query(bounded(t), []byte("count"))
			wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrSessionExpired)
		},
	} {
		t.Run(cause.Error(), func(t *testing.T) {
			t.Parallel()
			node := startAlone(t, raftonce.Config{Service: newScript()})
			client := dialAs(t, node, "name")
			subscription := subscribe(t, client)
			perform(t, client, sends(client, "event")...)
			wantEvents(t, subscription, "event")

			end(t, node, client)
			wantEnd(t, subscription, cause)
			_, err := client.Subscribe(bounded(t))
			wantOutcome(t, err, raftonce.ErrNotApplied, cause)
			harness.WaitFor(t, "its events to go", func() bool { return node.Status().Events == 0 })
			submit(t, dial(t, node.Addr()), sends(client, "too late")[0], "false")
		})
	}
}
