package test

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func submitAt(t *testing.T, client *raftonce.Client, cmd, cursor string, opts ...raftonce.SubmitOption) error {
	_, err := client.Submit(bounded(t), []byte(cmd), append(opts, raftonce.WithCursor([]byte(cursor)))...)
	return err
}

func wantCursor(t *testing.T, client *raftonce.Client, want string) {
	t.Helper()
	if got := client.Cursor(); string(got) != want || (want == "" && got != nil) {
		t.Fatalf("the cursor is %q; want %q", got, want)
	}
}

func TestNewHolderOfANameFencesTheOldOneAndGetsItsCursor(t *testing.T) {
	t.Parallel()
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	old, bystander := dialAs(t, node, "producer"), dialAs(t, node, "another")
	wantCursor(t, old, "")
	must(t, submitAt(t, old, "a", "after a"))
	submit(t, old, "with no cursor", "2")
	wantCursor(t, old, "")

	successor := dialAs(t, node, "producer")
	wantCursor(t, successor, "after a")
	if successor.Session() <= old.Session() {
		t.Errorf("session %d came after %d", successor.Session(), old.Session())
	}
	harness.Receive(t, "the old holder to end", old.Done())
	wantCause(t, old.Err(), raftonce.ErrFenced)
	wantOutcome(t, submitAt(t, old, "fenced", "never"), raftonce.ErrNotApplied, raftonce.ErrFenced)

	submit(t, successor, "b", "3")
	submit(t, bystander, "c", "4")
	wantItems(t, service, "a", "with no cursor", "b", "c")
}

func TestHolderThatWasAwayLearnsThatItWasFenced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1})
	cfg := c.ClientConfig("old")
	cfg.Name = "producer"
	old := dialWith(t, cfg)
	lost, reconnect := loseAck(c, "old")
	pending, err := old.SubmitAsync(bounded(t), []byte("in doubt"), raftonce.WithCursor([]byte("1")))
	must(t, err)
	harness.Receive(t, "the ack to be lost", lost)

	cfg = c.ClientConfig("new")
	cfg.Name = "producer"
	wantCursor(t, dialWith(t, cfg), "1")
	reconnect()
	_, err = pending.Wait(bounded(t))
	wantOutcome(t, err, raftonce.ErrUnknownOutcome, raftonce.ErrFenced)
	wantEverywhere(t, c, "in doubt")
}

func TestStaleCopyOfAnOpenFencesNobody(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	first := &wire.Open{ID: uuid.New(), Name: "producer"}
	_, verdict := rawGreet(t, node.Addr(), first)
	second := &wire.Open{ID: uuid.New(), Name: "producer", Expected: as[*wire.Welcome](t, verdict).Epoch}
	_, verdict = rawGreet(t, node.Addr(), second)
	as[*wire.Welcome](t, verdict)
	holder := dialAs(t, node, "producer")

	for _, stale := range []*wire.Open{first, second} {
		_, verdict := rawGreet(t, node.Addr(), stale)
		if epoch := as[*wire.Taken](t, verdict).Epoch; epoch != uint64(holder.Session()) {
			t.Fatalf("the name is said to be with session %d; want %d", epoch, holder.Session())
		}
	}
	submit(t, holder, "still mine", "1")
}

func TestCursorPassesACommandThatWasRefused(t *testing.T) {
	t.Parallel()
	service := &list{then: func(_ *raftonce.Context, cmd string) ([]byte, error) {
		if cmd == "by the service" {
			return nil, errors.New("no")
		}
		return nil, nil
	}}
	node := startAlone(t, raftonce.Config{Service: service, Check: rejecting("by the check")})
	client := dialAs(t, node, "producer")
	must(t, submitAt(t, client, "first use", "0", raftonce.WithKey("key")))

	for cmd, refusal := range map[string]struct {
		option raftonce.SubmitOption
		class  error
	}{
		"by the service":  {nil, errApplied},
		"by the check":    {nil, raftonce.ErrNotApplied},
		"by its key":      {raftonce.WithKey("key"), raftonce.ErrNotApplied},
		"by its deadline": {raftonce.WithDeadline(time.Unix(1, 0)), raftonce.ErrNotApplied},
	} {
		wantOutcome(t, submitAt(t, client, cmd, "past "+cmd, refusal.option), refusal.class)
		client = dialAs(t, node, "producer")
		wantCursor(t, client, "past "+cmd)
	}
	wantItems(t, service, "first use", "by the service")
}

func TestCursorOutlivesItsSessionsUntilTheNameIsDeleted(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	client := dialAs(t, node, "producer")
	must(t, submitAt(t, client, "a", "kept"))
	must(t, client.Close())
	wantCursor(t, dialAs(t, node, "producer"), "kept")
	expireSessions(t, node)
	client = dialAs(t, node, "producer")
	wantCursor(t, client, "kept")

	earlier, err := client.SubmitAsync(bounded(t), []byte("b"), raftonce.WithCursor([]byte("deleted")))
	must(t, err)
	must(t, client.DeleteName(bounded(t)))
	wantReply(t, earlier, "2")
	if names := node.Status().Names; names != 0 {
		t.Errorf("there are %d names", names)
	}
	wantOutcome(t, submitAt(t, client, "never", "never"), raftonce.ErrNotApplied, raftonce.ErrNoName)

	wantCursor(t, dialAs(t, node, "producer"), "")
	submit(t, client, "nameless, and so not fenced", "3")
	must(t, client.DeleteName(bounded(t)))
	if names := node.Status().Names; names != 1 {
		t.Errorf("a session deleted a name that it no longer held; there are %d", names)
	}
}

// What a killed producer had written reaches the cluster after its successor has
// dialled. One that is only believed dead goes on sending until it is fenced.
func TestProducerKilledAtAnyMomentGoesOnWithNothingRepeatedOrSkipped(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	t.Log("seed", seed)
	rng := rand.New(rand.NewPCG(seed, 0))
	c := startCluster(t, clustertest.Config{Configure: withStreamWindow})
	const lives = 12
	lines := numbered("line", 500)

	for life := 1; life <= lives; life++ {
		host := "producer" + strconv.Itoa(life)
		cfg := c.ClientConfig(host)
		cfg.Name = "producer"
		client := dialWith(t, cfg)
		c.Heal()

		next, err := strconv.Atoi(cmp.Or(string(client.Cursor()), "0"))
		must(t, err)
		death := min(next+1+rng.IntN(40), len(lines))
		if life == lives {
			death = len(lines)
		}
		for ; next < death; next++ {
			_, err := client.SubmitAsync(bounded(t), []byte(lines[next]), raftonce.WithCursor([]byte(strconv.Itoa(next+1))))
			must(t, err)
		}
		if killed := life%3 != 0; killed {
			for _, id := range c.IDs() {
				c.Cut(host, id)
			}
		}
		switch life {
		case lives / 2:
			c.Restart(c.Leader())
		case lives:
			must(t, client.Flush(bounded(t)))
		}
	}
	wantEverywhere(t, c, lines...)
}
