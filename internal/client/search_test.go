package client

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// These tests run on synctest's clock, so their counts are the same on any machine.

// defaults has the times that a cluster grants unless it is tuned.
var defaults = &wire.Welcome{TTL: 30 * time.Second, Patience: time.Second}

// stage is a network in memory that counts dials. Its play function is the far
// end of the nth connection to a node, counting from 1.
type stage struct {
	play func(addr string, n int, far *actor)

	mu                sync.Mutex
	dials, open, most map[string]int // most is the highest that open has been
	playing           sync.WaitGroup
}

// actor is the far end of a connection.
type actor struct {
	*tcp.Conn
	ctx context.Context // ends when the client has given the attempt up
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (s *stage) connect(_ context.Context, addr string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dials[addr]++
	s.open[addr]++
	s.most[addr] = max(s.most[addr], s.open[addr])
	near, far := net.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	n := s.dials[addr]
	s.playing.Go(func() {
		s.play(addr, n, &actor{tcp.NewConn(far), ctx})
		_ = far.Close()
	})
	return countedConn{near, sync.OnceFunc(func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open[addr]--
	})}, nil
}

func newStage(t *testing.T, play func(addr string, n int, far *actor)) *stage {
	s := &stage{play: play, dials: map[string]int{}, open: map[string]int{}, most: map[string]int{}}
	t.Cleanup(s.playing.Wait)
	return s
}

// search looks for a leader for a minute.
func (s *stage) search(t *testing.T, welcome *wire.Welcome, addrs ...string) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	link, _, err := newFinder(tcp.Dialer{Connect: s.connect}, addrs, quiet).find(ctx, new(wire.Open), welcome)
	if err == nil {
		must(t, link.Close())
	}
	return err
}

func (a *actor) stall(d time.Duration) {
	select {
	case <-time.After(d):
	case <-a.ctx.Done():
	}
}

// greet does the handshake and reads the first message. If the client has gone,
// that fails, and so does all that follows.
func (a *actor) greet() {
	start := make([]byte, 5)
	_, _ = io.ReadFull(a, start)
	_, _ = a.ReadFrame(wire.MaxFrame)
	_ = a.WriteFrames(tcp.AppendFrame(start, func(b []byte) []byte { return append(append(b, 0), ours.Encode()...) }))
	_, _ = a.ReadFrame(wire.MaxFrame)
}

func (a *actor) say(m wire.Message) { _ = a.WriteMessage(m) }

func TestNodeThatIsDownOrBusyGetsFewDialsAndOneAtATime(t *testing.T) {
	for name, c := range map[string]struct {
		play func(far *actor)
		most int
	}{
		"down":   {func(*actor) {}, 110},
		"frozen": {func(far *actor) { far.stall(time.Hour) }, 12},
		"slow to shake hands": {func(far *actor) {
			far.stall(2 * time.Second)
			far.greet()
			far.say(new(wire.Redirect))
		}, 14},
	} {
		for when, welcome := range map[string]*wire.Welcome{"in Dial": nil, "with a session": defaults} {
			t.Run(name+" "+when, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := newStage(t, func(_ string, _ int, far *actor) { c.play(far) })
					if err := s.search(t, welcome, "a"); !errors.Is(err, context.DeadlineExceeded) {
						t.Fatalf("the search gave %v", err)
					}
					if s.dials["a"] > c.most || s.most["a"] > 1 {
						t.Errorf("there were %d dials, and %d at once; want at most %d, and 1", s.dials["a"], s.most["a"], c.most)
					}
				})
			})
		}
	}
}

func TestSlowVerdictIsWaitedForWithOneMoreAttemptAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t, func(_ string, _ int, far *actor) {
			far.greet()
			far.stall(50 * time.Second)
			far.say(welcome())
		})
		must(t, s.search(t, &wire.Welcome{TTL: time.Hour, Patience: 50 * time.Millisecond}, "a"))
		if s.dials["a"] > 16 || s.most["a"] > 2 {
			t.Errorf("there were %d dials, and %d at once", s.dials["a"], s.most["a"])
		}
	})
}

func TestConnectionThatFallsSilentBeforeItsVerdictDoesNotCostTheSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expiry := time.Now().Add(defaults.TTL)
		s := newStage(t, func(_ string, n int, far *actor) {
			if far.greet(); n <= 2 || time.Now().After(expiry) {
				far.stall(time.Hour)
			}
			far.say(welcome())
		})
		must(t, s.search(t, defaults, "a"))
	})
}

func TestNodeThatIsNamedAsTheNewLeaderIsAskedWithoutItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu    sync.Mutex
			named time.Time
		)
		s := newStage(t, func(addr string, n int, far *actor) {
			far.greet()
			mu.Lock()
			var answer wire.Message = new(wire.Redirect)
			if addr == "follower" && n == 30 {
				named, answer = time.Now(), &wire.Redirect{Leader: "next"}
			} else if addr == "next" && time.Now().Equal(named) {
				answer = welcome()
			}
			mu.Unlock()
			far.say(answer)
		})
		must(t, s.search(t, defaults, "follower", "next"))
	})
}

func TestLeaderThatTakesNoClientInIsAskedEverLessOften(t *testing.T) {
	for name, c := range map[string]struct {
		later wire.Message // the answer on every connection but the first
		most  int
	}{
		"it hangs up after each welcome": {welcome(), 110},
		"its table stays full":           {&wire.Ended{Reason: wire.TooManySessions}, 30},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStage(t, func(_ string, n int, far *actor) {
					far.greet()
					far.stall(time.Millisecond) // or a client with no pause would stop the clock
					if n > 1 {
						far.say(c.later)
						return
					}
					far.say(welcome())
					far.say(&wire.Ended{Reason: wire.Expired})
					far.stall(time.Hour)
				})
				client := dialWith(t, Config{Addrs: []string{"a"}, Reopen: true, Dialer: tcp.Dialer{Connect: s.connect}})
				time.Sleep(time.Minute) // on the test's own clock
				client.Close()
				if s.dials["a"] > c.most {
					t.Errorf("there were %d dials; want at most %d", s.dials["a"], c.most)
				}
			})
		})
	}
}

func TestClientsOfOneProcessBeginAFewHandshakesAtATimeAndAllGetTheirs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := slotsPerCore * runtime.GOMAXPROCS(0)
		var dials atomic.Int64
		frozen := tcp.Dialer{TLS: new(tls.Config), Connect: func(ctx context.Context, _ string) (net.Conn, error) {
			dials.Add(1)
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		ctx, cancel := context.WithTimeout(t.Context(), maxOverdue)
		defer cancel()
		var searching sync.WaitGroup
		for range 5 * slots {
			searching.Go(func() { _, _, _ = newFinder(frozen, []string{"a"}, quiet).find(ctx, new(wire.Open), nil) })
		}
		synctest.Wait()
		atFirst := dials.Load()
		searching.Wait()
		if atFirst != int64(slots) || dials.Load() != int64(5*slots) {
			t.Errorf("%d clients dialled at first, and %d in the end; want %d and %d", atFirst, dials.Load(), slots, 5*slots)
		}
	})
}

func TestFrozenNodeDoesNotKeepTheSlotsFromTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crowd := 20 * slotsPerCore * runtime.GOMAXPROCS(0)
		var movedOn sync.Map
		ctx, cancel := context.WithTimeout(t.Context(), 4*maxSlotTime)
		defer cancel()
		var searching sync.WaitGroup
		for i := range crowd {
			dialer := tcp.Dialer{TLS: new(tls.Config), Connect: func(ctx context.Context, addr string) (net.Conn, error) {
				if addr == "frozen" {
					<-ctx.Done()
				} else {
					movedOn.Store(i, true)
				}
				return nil, net.ErrClosed
			}}
			searching.Go(func() { _, _, _ = newFinder(dialer, []string{"frozen", "b"}, quiet).find(ctx, new(wire.Open), nil) })
		}
		searching.Wait()
		for i := range crowd {
			if _, ok := movedOn.Load(i); !ok {
				t.Fatal("a client has not come to the second node")
			}
		}
	})
}

func TestBackoffSpreadsACrowdAndKeepsToItsBound(t *testing.T) {
	const crowd = 100
	pauses := map[time.Duration]bool{}
	for range crowd {
		b := backoff{least: time.Millisecond, most: time.Second}
		for range 100 {
			b.next()
		}
		pause := b.next()
		if pauses[pause] = true; pause < b.most/2 || pause > b.most {
			t.Fatalf("a pause is %v", pause)
		}
	}
	if len(pauses) < crowd/2 {
		t.Errorf("%d clients chose %d different pauses", crowd, len(pauses))
	}
}
