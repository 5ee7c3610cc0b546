package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/typed"
	"github.com/raftonce/raftonce/web"
)

// newClient reaches whichever node m has, if any.
func (m *mover) newClient(t *testing.T) *raftonce.Client {
	t.Helper()
	client, err := raftonce.NewClient(raftonce.ClientConfig{
		Addrs: []string{"127.0.0.1:1"}, Logger: quiet,
		Dial: func(ctx context.Context, _ string) (net.Conn, error) {
			if node := m.Load(); node != nil {
				return new(net.Dialer).DialContext(ctx, "tcp", node.Addr())
			}
			return nil, errors.New("nothing is up")
		},
	})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// submitAgain does what the caller of a server does, until the command has a reply.
func submitAgain(t *testing.T, client *raftonce.Client, cmd, want string) {
	t.Helper()
	reply, err := client.Submit(bounded(t), []byte(cmd), raftonce.WithKey(cmd))
	if errors.Is(err, raftonce.ErrSessionExpired) {
		reply, err = client.Submit(bounded(t), []byte(cmd), raftonce.WithKey(cmd))
	}
	if err != nil || string(reply) != want {
		t.Fatalf("got the reply %q and the error %v; want %q", reply, err, want)
	}
}

func TestNewClientStartsBeforeItsClusterAndOutlivesAnExpiryAndARestore(t *testing.T) {
	t.Parallel()
	moving := new(mover)
	client := moving.newClient(t)
	_, err := client.Submit(brief(t), []byte("too early"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.DeadlineExceeded)
	_, err = client.Query(brief(t), []byte("count"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.DeadlineExceeded)
	if stats := client.Stats(); stats != (raftonce.ClientStats{}) || client.Session() != 0 {
		t.Fatalf("with no cluster it has the session %d and %+v", client.Session(), stats)
	}

	node := startAlone(t, raftonce.Config{Service: newScript()})
	moving.Store(node)
	submit(t, client, "first", "1")
	expireSessions(t, node)
	submitAgain(t, client, "after the expiry", "2")

	saved := takeBackup(t, node)
	submit(t, client, "lost in the restore", "3")
	must(t, node.Close())
	cfg := raftonce.Config{ID: "restored", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: newScript(), Logger: quiet}
	must(t, raftonce.Restore(cfg, bytes.NewReader(saved), nil))
	moving.Store(startAlone(t, cfg))
	submitAgain(t, client, "after the restore", "3")
	submitAgain(t, client, "after the expiry", "2")
	if stats := client.Stats(); stats.Sessions != 3 || client.Err() != nil {
		t.Fatalf("it has %+v, and the error %v", stats, client.Err())
	}
}

func TestNewClientThatNeverHadASessionCloses(t *testing.T) {
	t.Parallel()
	client, ctx, failed := new(mover).newClient(t), bounded(t), make(chan error, 1)
	go func() {
		_, err := client.Submit(ctx, nil)
		failed <- err
	}()
	must(t, client.Flush(ctx))
	must(t, client.Close())
	wantOutcome(t, harness.Receive(t, "the call to end", failed), raftonce.ErrNotApplied, raftonce.ErrClosed)
	wantCause(t, client.Err(), raftonce.ErrClosed)
}

func TestNewClientRefusesANameAndNoAddress(t *testing.T) {
	t.Parallel()
	_, err := raftonce.NewClient(raftonce.ClientConfig{Addrs: []string{"127.0.0.1:1"}, Name: "importer"})
	wantMention(t, err, "use Dial")
	_, err = raftonce.NewClient(raftonce.ClientConfig{})
	wantMention(t, err, "Addrs")
}

// The window, and not the key, answers a command that is sent again. It must know which of them were replays.
func TestReplayedTellsOfTheKeyAndNotOfAResend(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client, ctx := c.Dial("client"), bounded(t)
	for _, wantReplayed := range []bool{false, true} {
		before := client.Stats()
		lost, reconnect := loseAck(c, "client")
		pending, err := client.SubmitAsync(ctx, []byte("pay"), raftonce.WithKey("order"))
		must(t, err)
		harness.Receive(t, "the ack to be lost", lost)
		if pending.Replayed() || client.Stats().InFlight != 1 {
			t.Errorf("with no ack, Replayed is %t and the client has %+v", pending.Replayed(), client.Stats())
		}
		leader := c.Leader()
		c.Kill(leader)
		reconnect()
		if wantReply(t, pending, "1"); pending.Replayed() != wantReplayed {
			t.Errorf("Replayed is %t", pending.Replayed())
		}
		if s := client.Stats(); s.Sessions != 1 || s.Reconnects <= before.Reconnects || s.Resends <= before.Resends || s.InFlight != 0 {
			t.Errorf("after %+v and a failover, the client has %+v", before, s)
		}
		c.Restart(leader)
	}
	wantEverywhere(t, c, "pay")
}

func TestStatsOfAnUndisturbedClientShowNoResend(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	client := dial(t, node.Addr())
	wantPositions(t, acceptAll(t, client, numbered("c", 100)), 1)
	if got, want := client.Stats(), (raftonce.ClientStats{Connected: true, Sessions: 1}); got != want {
		t.Errorf("got %+v; want %+v", got, want)
	}
	must(t, node.Close())
	harness.WaitFor(t, "the client to notice", func() bool { return !client.Stats().Connected })
}

// onLog calls itself with each line that a client logs.
type onLog func(line string)

func (f onLog) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

// cutOnExpiry returns a client whose network fails just as it learns that its session has expired.
// Only "seed:1" and the address of the node that m has lead anywhere.
func cutOnExpiry(t *testing.T, m *mover) (client *raftonce.Client, cut *atomic.Bool) {
	cut = new(atomic.Bool)
	var once atomic.Bool
	client, err := raftonce.NewClient(raftonce.ClientConfig{
		Addrs: []string{"seed:1"},
		Logger: slog.New(slog.NewTextHandler(onLog(func(line string) {
			if strings.Contains(line, "opening a new one") && !once.Swap(true) {
				cut.Store(true)
			}
		}), nil)),
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			if node := m.Load(); !cut.Load() && (addr == "seed:1" || addr == node.Addr()) {
				return new(net.Dialer).DialContext(ctx, "tcp", node.Addr())
			}
			return nil, &net.OpError{Op: "dial", Err: errors.New("no route")}
		},
	})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client, cut
}

// The caller retries at once, as it is told to. A copy that the first server held would have no session to expire with.
func TestCommandAcceptedBetweenSessionsDoesNotOutliveItsKey(t *testing.T) {
	t.Parallel()
	type total struct{ N int }
	pay, sum := typed.NewCommand[int, int]("pay"), typed.NewQuery[struct{}, int]("sum")
	node := startAlone(t, raftonce.Config{Limits: raftonce.Limits{KeyRetention: time.Hour}, Service: typed.NewService(new(total),
		typed.On(pay, func(s *total, _ *raftonce.Context, n int) (int, error) { s.N += n; return s.N, nil }),
		typed.OnQuery(sum, func(s *total, _ *raftonce.QueryContext, _ struct{}) (int, error) { return s.N, nil }))})
	post := func(c *raftonce.Client, d time.Duration) int {
		r, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("100")), httptest.NewRecorder()
		r.Header.Set("Idempotency-Key", "order")
		web.Command(c, pay, web.Timeout(d)).ServeHTTP(w, r)
		return w.Code
	}
	first, cut := cutOnExpiry(t, moverOf(node))
	harness.WaitFor(t, "a session", func() bool { return first.Session() != 0 })
	expireSessions(t, node)
	harness.WaitFor(t, "the expiry", func() bool { _, _ = sum.Ask(brief(t), first, struct{}{}); return cut.Load() })
	harness.WaitFor(t, "the session to go", func() bool { return first.Session() == 0 })

	if cutOff, other := post(first, 50*time.Millisecond), post(dial(t, node.Addr()), patience); cutOff != http.StatusServiceUnavailable || other != http.StatusOK {
		t.Errorf("the first server says %d, and the second %d", cutOff, other)
	}
	expireSessions(t, node) // two hours pass
	cut.Store(false)
	if got, err := sum.Ask(bounded(t), first, struct{}{}); err != nil || got != 100 {
		t.Fatalf("one payment of 100 has made %d, with the error %v", got, err)
	}
}

func TestNewClientSurvivesCallsAndCloseAroundExpiries(t *testing.T) {
	t.Parallel()
	service := newScript()
	node := startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{KeyRetention: 10000 * time.Hour}})
	for round := range 10 {
		client, ctx := moverOf(node).newClient(t), bounded(t)
		_, err := client.Submit(ctx, fmt.Append(nil, round, "/0"), raftonce.WithKey(fmt.Sprint(round, "/0"))) // so that there is a session to expire
		must(t, err)
		var callers sync.WaitGroup
		for _, call := range []func(i int) error{
			func(i int) error {
				_, err := client.Submit(ctx, fmt.Append(nil, round, "/", i/2), raftonce.WithKey(fmt.Sprint(round, "/", i/2)))
				return err
			},
			func(int) error { _, err := client.Query(ctx, []byte("count")); return err },
			func(int) error { elapse(time.Millisecond); return client.Flush(ctx) },
			func(int) error {
				s, err := client.Subscribe(ctx)
				if err == nil {
					s.Close()
				}
				return err
			},
		} {
			callers.Go(func() {
				for i := 0; client.Err() == nil && ctx.Err() == nil; i++ {
					_ = call(i)
				}
			})
		}
		for range 5 {
			elapse(10 * time.Millisecond)
			expireSessions(t, node)
		}
		elapse(time.Duration(round) * 300 * time.Microsecond)
		must(t, client.Close())
		callers.Wait()
		must(t, ctx.Err())
	}
	if all := service.all(); len(all) == 0 || len(slices.Compact(slices.Sorted(slices.Values(all)))) != len(all) {
		t.Errorf("it has run %q", all)
	}
}

// The session expires while Close waits for an ack.
func TestNewClientThatWasClosedSaysSo(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newScript()})
	for range 20 {
		client := moverOf(node).newClient(t)
		_, err := client.Query(bounded(t), []byte("count"))
		must(t, err)
		expireSessions(t, node)
		if _, err = client.SubmitAsync(brief(t), []byte("late")); err != nil {
			continue
		}
		must(t, client.Close())
		if _, err = client.Submit(bounded(t), nil); !errors.Is(err, raftonce.ErrClosed) {
			t.Fatalf("after Close, Submit says %q, and Err %q", err, client.Err())
		}
	}
}

func TestNewClientRefusesWhatWaitedForASessionAndIsTooLarge(t *testing.T) {
	t.Parallel()
	moving := new(mover)
	client, ctx, failed := moving.newClient(t), bounded(t), make(chan error, 2)
	go func() { _, err := client.Submit(ctx, make([]byte, 12<<20)); failed <- err }()
	go func() { _, err := client.Query(ctx, make([]byte, 12<<20)); failed <- err }()
	elapse(100 * time.Millisecond)
	moving.Store(startAlone(t, raftonce.Config{Service: newScript(), Limits: raftonce.Limits{MaxMessageBytes: 1000}}))
	for range 2 {
		wantOutcome(t, harness.Receive(t, "a refusal", failed), raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	}
	submit(t, client, "small", "1")
}
