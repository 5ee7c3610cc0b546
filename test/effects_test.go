package test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// outside notes each call of an effect handler.
type outside struct {
	mu    sync.Mutex
	calls []raftonce.Effect
}

// note returns the number of calls so far.
func (o *outside) note(effect raftonce.Effect) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.calls = append(o.calls, effect)
	return len(o.calls)
}

func (o *outside) handle(_ context.Context, effect raftonce.Effect) error {
	o.note(effect)
	return nil
}

func (o *outside) all() []raftonce.Effect {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.calls)
}

func wantBodies(t *testing.T, effects []raftonce.Effect, want ...string) {
	t.Helper()
	var got []string
	for _, effect := range effects {
		got = append(got, string(effect.Body))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the handler got %.20q; want %.20q", got, want)
	}
}

// firstOfEach drops repeats by ID, as the other side would.
func firstOfEach(effects []raftonce.Effect) []raftonce.Effect {
	seen := map[string]bool{}
	return slices.DeleteFunc(effects, func(effect raftonce.Effect) bool {
		defer func() { seen[effect.ID] = true }()
		return seen[effect.ID]
	})
}

func awaitEffectsDone(t *testing.T, node *raftonce.Node) {
	t.Helper()
	harness.WaitFor(t, "the effects to be done", func() bool { return node.Status().Effects == 0 })
}

func TestEffectsAreHandledInOrderEachWithItsOwnID(t *testing.T) {
	t.Parallel()
	var world outside
	node := startAlone(t, raftonce.Config{Service: newScript(), Effects: world.handle})
	// One entry emits more than the leader reads at a time, and some are equal.
	bodies := append(numbered("e", 600), "same", "same")
	perform(t, dial(t, node.Addr()), "effect "+strings.Join(bodies, ";effect "))
	awaitEffectsDone(t, node)
	wantBodies(t, world.all(), bodies...)
	wantBodies(t, firstOfEach(world.all()), bodies...)
}

func TestEffectThatFailsIsTriedAgainAfterGrowingPausesWhileLaterOnesWait(t *testing.T) {
	t.Parallel()
	const failures = 5
	var (
		world outside
		times []time.Time
		logs  = new(transcript)
	)
	handle := func(_ context.Context, effect raftonce.Effect) error {
		defer clear(effect.Body) // which must not reach the next try
		effect.Body = slices.Clone(effect.Body)
		times = append(times, time.Now())
		switch call := world.note(effect); {
		case call == 1:
			panic("a bug in the handler")
		case call <= failures:
			return errors.New("the other side is down")
		}
		return nil
	}
	node := startAlone(t, raftonce.Config{Service: newScript(), Effects: handle, Logger: slog.New(slog.NewTextHandler(logs, nil))})
	perform(t, dial(t, node.Addr()), "effect a;effect b")
	awaitEffectsDone(t, node)

	calls := world.all()
	wantBodies(t, calls, append(slices.Repeat([]string{"a"}, failures+1), "b")...)
	wantBodies(t, firstOfEach(world.all()), "a", "b")
	// Only a lower bound: a busy machine can stretch a pause, but not shorten it.
	for i := range failures {
		if pause, least := times[i+1].Sub(times[i]), 10*time.Millisecond<<i; pause < least {
			t.Errorf("pause %d took %v; want at least %v", i+1, pause, least)
		}
	}
	if !logs.hasLine("level=WARN", calls[0].ID, "a bug in the handler") || !logs.hasLine("level=WARN", calls[0].ID, "the other side is down") {
		t.Error("the failures are not in the log")
	}
}

func TestEffectInterruptedByAFailoverRunsAgainWithTheSameID(t *testing.T) {
	t.Parallel()
	var (
		world       outside
		started     = make(chan string, 1)
		interrupted = make(chan struct{})
	)
	c := startCluster(t, clustertest.Config{Service: scripts, Configure: func(c *raftonce.Config) {
		c.Effects = func(ctx context.Context, effect raftonce.Effect) error {
			if world.note(effect) > 1 {
				return nil
			}
			started <- c.ID
			<-ctx.Done()
			close(interrupted)
			return ctx.Err()
		}
	}})
	perform(t, c.Dial("client"), "effect charge;effect receipt")
	c.Partition(harness.Receive(t, "the handler to start", started))
	harness.Receive(t, "the handler's context to end with the term", interrupted)
	harness.WaitFor(t, "the next leader to handle both", func() bool { return len(firstOfEach(world.all())) >= 2 })
	c.Heal()

	calls := world.all()
	wantBodies(t, calls[:2], "charge", "charge")
	wantBodies(t, firstOfEach(world.all()), "charge", "receipt")
	if calls[0].ID != calls[1].ID || !calls[0].Emitted.Equal(calls[1].Emitted) || calls[0].Emitted.IsZero() {
		t.Errorf("one effect came as %+v and as %+v", calls[0], calls[1])
	}
}

func TestEffectsWaitForALeaderThatHasAHandler(t *testing.T) {
	t.Parallel()
	var world outside
	dir, logs := t.TempDir(), new(transcript)
	node := startAlone(t, raftonce.Config{Service: newScript(), Dir: dir, Logger: slog.New(slog.NewTextHandler(logs, nil))})
	_, err := node.Apply(bounded(t), []byte("effect waits"))
	must(t, err)
	harness.WaitFor(t, "a warning", func() bool { return logs.hasLine("level=WARN", "no handler") })
	must(t, node.Close())

	node = startAlone(t, raftonce.Config{Service: newScript(), Dir: dir, Addr: node.Addr(), Effects: world.handle})
	harness.WaitFor(t, "the handler", func() bool { return len(world.all()) > 0 })
	awaitEffectsDone(t, node)
	wantBodies(t, world.all(), "waits")
}

func TestStuckHandlerHoldsNewCommandsWhileSessionsLiveAndQueriesWork(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	var world outside
	g := newGate(t)
	node := startAlone(t, raftonce.Config{
		Service: newScript(), SessionTTL: ttl, Limits: raftonce.Limits{MaxBacklogBytes: 3 * 64},
		Effects: func(ctx context.Context, effect raftonce.Effect) error {
			<-g.opened
			return world.handle(ctx, effect)
		},
	})
	writer := dial(t, node.Addr())
	for i, body := range numbered("e", 3) {
		perform(t, writer, "effect "+body)
		if backlog := node.Status().Effects; backlog != i+1 {
			t.Fatalf("the backlog has %d effects; want %d", backlog, i+1)
		}
	}
	held := accept(t, writer, "effect e4")
	_, err := node.Apply(brief(t), []byte("withdrawn"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.DeadlineExceeded)

	// A session that sends no keep-alives shows that more than a TTL has passed.
	reader := dial(t, node.Addr())
	rawOpen(t, node.Addr())
	harness.WaitFor(t, "a TTL to pass", func() bool { return node.Status().Sessions < 3 })
	wantAnswer(t, reader, "count", "3")
	if isClosed(held.Done()) {
		t.Fatal("a command did not wait for the backlog")
	}

	g.open()
	wantReply(t, held, "4")
	awaitEffectsDone(t, node)
	wantBodies(t, world.all(), numbered("e", 4)...)
}

func TestNothingEmittedArrivesTwiceWhenAllNodesReplayTheirLogs(t *testing.T) {
	t.Parallel()
	var world outside
	c := startCluster(t, clustertest.Config{Service: scripts, Configure: func(c *raftonce.Config) { c.Effects = world.handle }})
	client := c.Dial("client")
	subscription := subscribe(t, client)
	msgs := numbered("m", 101)
	var cmds []string
	for _, msg := range msgs {
		cmds = append(cmds, fmt.Sprintf("offer %s;send %d %[1]s;effect %[1]s", msg, client.Session()))
	}
	perform(t, client, cmds[:100]...)
	wantEvents(t, subscription, msgs[:50]...)
	wantArrivalsEverywhere(t, c, raftonce.FromService, msgs[:100]...)
	awaitEffectsDone(t, c.Node("n1"))
	wantBodies(t, firstOfEach(world.all()), msgs[:100]...)

	for _, id := range c.IDs() {
		c.Kill(id)
	}
	before := len(world.all())
	for _, id := range c.IDs() {
		c.Restart(id)
	}
	perform(t, client, cmds[100])
	wantEvents(t, subscription, msgs[50:]...)
	wantArrivalsEverywhere(t, c, raftonce.FromService, msgs...)
	awaitEffectsDone(t, c.Node("n1"))
	wantBodies(t, firstOfEach(world.all()[before:]), msgs[100])
	if calls := scriptOf(c, "n1").applyCalls(); calls != len(cmds) {
		t.Errorf("n1 ran %d commands since its restart; want all %d", calls, len(cmds))
	}
}
