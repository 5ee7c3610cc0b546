package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func wantMention(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v; want it to mention %q", err, part)
		}
	}
}

func TestCursorWithoutANameIsRefused(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	client := dial(t, node.Addr())
	for _, cursor := range []string{"somewhere", ""} {
		wantOutcome(t, submitAt(t, client, "never", cursor), raftonce.ErrNotApplied, raftonce.ErrNoName)
		_, err := node.Apply(bounded(t), []byte("never"), raftonce.WithCursor([]byte(cursor)))
		wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrNoName)
	}
	wantOutcome(t, client.DeleteName(bounded(t)), raftonce.ErrNotApplied, raftonce.ErrNoName)
	submit(t, client, "a", "1")
}

func TestNameCursorAndKeyMayReachTheirLimitsAndNotPassThem(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	label, cursor := strings.Repeat("l", 256), strings.Repeat("c", 4096)
	_, err := raftonce.Dial(bounded(t), raftonce.ClientConfig{Addrs: []string{node.Addr()}, Name: label + "!"})
	wantCause(t, err, raftonce.ErrTooLarge)
	wantMention(t, err, "Name", "257", "256")

	client := dialAs(t, node, label)
	must(t, submitAt(t, client, "largest", cursor, raftonce.WithKey(label)))
	err = submitAt(t, client, "never", cursor+"!")
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	wantMention(t, err, "cursor", "4097", "4096")
	err = submitAt(t, client, "never", "never", raftonce.WithKey(label+"!"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	wantMention(t, err, "key", "257", "256")

	wantCursor(t, dialAs(t, node, label), cursor)
	wantItems(t, service, "largest")
}

func TestReopenCannotBeUsedWithAName(t *testing.T) {
	t.Parallel()
	_, err := raftonce.Dial(bounded(t), raftonce.ClientConfig{Addrs: []string{listen(t).Addr().String()}, Name: "name", Reopen: true})
	wantMention(t, err, "Reopen", "Name")
}

func TestFullTableOfNamesRefusesOnlyNewOnes(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList(), Limits: raftonce.Limits{MaxSessions: 1}})
	dialAs(t, node, "only")
	submit(t, dialAs(t, node, "only"), "takes its predecessor's place", "1")
	expireSessions(t, node)

	_, err := raftonce.Dial(bounded(t), raftonce.ClientConfig{Addrs: []string{node.Addr()}, Name: "another"})
	wantCause(t, err, raftonce.ErrTooManySessions)
	submit(t, dialAs(t, node, "only"), "is still there", "2")
}

func TestEmissionOverItsLimitFailsItsCommandAndIsNeverDelivered(t *testing.T) {
	t.Parallel()
	const limit = 200
	var world outside
	service := &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		var (
			what string
			over int
		)
		if _, err := fmt.Sscan(cmd, &over, &what); err != nil {
			return nil, err
		}
		msg, never := make([]byte, limit+over), c.Now().AddDate(1, 0, 0)
		switch what {
		case "key":
			c.Schedule(strings.Repeat("k", wire.MaxLabel+over), never, nil)
		case "timer":
			c.Schedule(cmd, never, msg)
		case "event":
			c.Send(c.Origin().Session, msg)
		case "effect":
			c.Effect(msg)
		}
		return nil, nil
	}}
	node := startAlone(t, raftonce.Config{Service: service, Effects: world.handle, Limits: raftonce.Limits{MaxMessageBytes: limit}})
	client := dial(t, node.Addr())
	subscription := subscribe(t, client)
	for _, what := range []string{"key", "timer", "event", "effect"} {
		_, err := client.Submit(bounded(t), []byte("1 "+what))
		wantOutcome(t, err, errApplied, raftonce.ErrTooLarge)
		wantMention(t, err, "dropped", what)
		perform(t, client, "0 "+what)
	}

	largest := string(make([]byte, limit))
	wantEvents(t, subscription, largest)
	awaitEffectsDone(t, node)
	wantBodies(t, world.all(), largest)
	if timers := node.Status().Timers; timers != 2 {
		t.Errorf("there are %d timers; want 2", timers)
	}
}

func TestTimerPastTheLimitFailsItsCommandAndOthersCanStillBeMoved(t *testing.T) {
	t.Parallel()
	service := newScript()
	client := dial(t, startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{MaxTimers: 2}}).Addr())
	perform(t, client, "timer a 1h a", "timer b 1h b")
	_, err := client.Submit(bounded(t), []byte("timer c 0s dropped"))
	wantOutcome(t, err, errApplied, raftonce.ErrTooLarge)
	perform(t, client, "timer b 0s moved")
	service.wantArrivals(t, raftonce.FromTimer, "moved")
	perform(t, client, "timer c 0s room")
	service.wantArrivals(t, raftonce.FromTimer, "moved", "room")
}

func TestQueryToAServiceThatAnswersNoneIsRefused(t *testing.T) {
	t.Parallel()
	for _, service := range []raftonce.Service{newList(), raftonce.Group(newList(), newList())} {
		client := dial(t, startAlone(t, raftonce.Config{Service: service}).Addr())
		_, err := client.Query(bounded(t), []byte("count"))
		wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrNoQuerier)
		submit(t, client, "a", "1")
	}
}

func TestNewLimitsTakeEffectOnAClusterThatIsIdle(t *testing.T) {
	t.Parallel()
	cfg := raftonce.Config{ID: "a", Dir: t.TempDir(), Service: newList(), Limits: raftonce.Limits{MaxSessions: 1}}
	node := startAlone(t, cfg)
	must(t, dial(t, node.Addr()).Close())
	before := node.Status().Applied
	must(t, node.Close())

	cfg.Service, cfg.Limits.MaxSessions = newList(), 2
	node = startAlone(t, cfg)
	harness.WaitFor(t, "an entry with the new limits", func() bool { return node.Status().Applied > before })
}
