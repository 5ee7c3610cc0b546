package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestQuerySeesTheClientsEarlierCommandsThoughNoneIsAcked(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]raftonce.Limits{
		"in a wide window":             {},
		"when replies fill the window": {WindowBytes: 1000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := dial(t, startAlone(t, raftonce.Config{Service: script{padded()}, Limits: limits}).Addr())
			for round := 1; round <= 5; round++ {
				acceptAll(t, client, numbered("c", 20))
				wantAnswer(t, client, "count", strconv.Itoa(20*round))
			}
			wantAnswer(t, client, "session", fmt.Sprint(client.Session()))
		})
	}
}

func TestQueryWaitsForACommandThatArrivesAfterIt(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newScript()})
	raw := rawOpen(t, node.Addr())
	raw.send(&wire.Query{Number: 1, After: 1, Body: []byte("count")})
	raw.ping()
	wantAnswer(t, dial(t, node.Addr()), "count", "0") // so an entry has followed the query

	raw.send(batch(0, 1, "awaited"))
	raw.wantAcks(1, "1")
	if answer, err := outcomeOf(t, as[*wire.Answer](t, raw.next()).Reply); err != nil || string(answer) != "1" {
		t.Fatalf("got the answer %q and the error %v; want 1", answer, err)
	}
}

// The old leader is given a lease that outlasts the test, so it never learns
// that it has been replaced.
func TestLeaderThatIsCutOffNeverGivesAStaleAnswer(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts, Configure: func(c *raftonce.Config) {
		if c.ID == "n3" {
			c.TuneRaft = func(c *raft.Config) {
				c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = patience, patience, patience
			}
		}
	}})
	c.MakeLeader("n3")
	reader := c.Dial("reader")
	submit(t, reader, "old", "1")
	wantAnswer(t, reader, "count", "1")

	c.Partition("n3")
	c.Cut("writer", "n3")
	submit(t, c.Dial("writer"), "new", "2")
	if answer, err := reader.Query(brief(t), []byte("count")); err == nil && string(answer) != "2" {
		t.Fatalf("got the answer %q after another client's command was acked; want 2", answer)
	}
	c.Heal()
	wantAnswer(t, reader, "count", "2")
}

func TestQueryWhoseAnswerIsLostIsAskedAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1, Service: scripts})
	client := c.Dial("client")
	submit(t, client, "acked on the first connection", "1")
	var lost atomic.Bool
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.ToClient && bytes.Contains(f.Content, []byte("echoecho")) && !lost.Swap(true) {
			return sever
		}
		return pass
	})
	wantAnswer(t, client, "repeat 2 echo", "echoecho")
	if !lost.Load() {
		t.Error("no answer was lost")
	}
}

func TestQueriesThatWaitTogetherShareAnEntry(t *testing.T) {
	t.Parallel()
	const queries = 500
	g := newGate(t)
	node := startAlone(t, raftonce.Config{Service: script{g.list()}, SessionTTL: time.Hour})
	raw := rawOpen(t, node.Addr())
	accept(t, dial(t, node.Addr()), "hold")
	harness.Receive(t, "the service to block", g.reached)
	before := node.Status().Applied
	for n := range uint64(queries) {
		raw.send(&wire.Query{Number: n + 1, Body: []byte("index")})
	}
	raw.ping()
	g.open()

	for n := range uint64(queries) {
		answer := as[*wire.Answer](t, raw.next())
		body, err := outcomeOf(t, answer.Reply)
		must(t, err)
		index, err := strconv.ParseUint(string(body), 10, 64)
		must(t, err)
		// The margin is for ticks, which come once a second.
		if answer.Number != n+1 || index <= before+1 || index > before+queries/10 {
			t.Fatalf("answer %d is numbered %d, and was read %d entries later", n+1, answer.Number, index-before)
		}
	}
}

func TestEachOfManyConcurrentQueriesGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]struct{ queries, repeats int }{
		"more than may be in flight":      {3 * wire.MaxQueries, 1},
		"more bytes than a sender queues": {48, 1 << 20 / 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := startAlone(t, raftonce.Config{Service: newScript(), SessionTTL: time.Hour, Limits: raftonce.Limits{WindowBytes: 1 << 16}})
			var dials atomic.Int64
			client := dialWith(t, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Dial: func(ctx context.Context, addr string) (net.Conn, error) {
				dials.Add(1)
				return new(net.Dialer).DialContext(ctx, "tcp", addr)
			}})
			dials.Store(0)
			ctx := bounded(t)
			var asking sync.WaitGroup
			for i := range load.queries {
				asking.Go(func() {
					word := fmt.Sprintf("%08d", i)
					answer, err := client.Query(ctx, fmt.Appendf(nil, "repeat %d %s", load.repeats, word))
					if err != nil || string(answer) != strings.Repeat(word, load.repeats) {
						t.Errorf("query %d got %d bytes, %.16q, and the error %v", i, len(answer), answer, err)
					}
				})
			}
			asking.Wait()
			if dials.Load() > 0 {
				t.Error("the client lost its connection")
			}
		})
	}
}

func TestQueryThatFailsSaysWhyAndStopsNothing(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	node := startAlone(t, raftonce.Config{Service: script{g.list()}, Limits: raftonce.Limits{MaxMessageBytes: 100}})
	client, ctx := dial(t, node.Addr()), bounded(t)
	ask := func(ctx context.Context, query string) error {
		_, err := client.Query(ctx, []byte(query))
		return err
	}

	var refusal *raftonce.ServiceError
	if err := ask(ctx, "refuse"); !errors.As(err, &refusal) || refusal.Code != 7 {
		t.Fatalf("got the error %v; want the service's, with its code", err)
	}
	wantOutcome(t, ask(ctx, "panic"), errApplied)
	wantOutcome(t, ask(ctx, "repeat 101 x"), errApplied, raftonce.ErrTooLarge)
	wantOutcome(t, ask(ctx, strings.Repeat("x", 101)), raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	wantOutcome(t, ask(ended(t), "count"), raftonce.ErrNotApplied, context.Canceled)

	accept(t, client, "hold")
	wantOutcome(t, ask(brief(t), "repeat 1 abandoned"), raftonce.ErrNotApplied, context.DeadlineExceeded)
	g.open()
	wantAnswer(t, client, "count", "1")

	must(t, client.Close())
	wantOutcome(t, ask(ctx, "count"), raftonce.ErrNotApplied, raftonce.ErrClosed)
}
