package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// Hosts names the callers.
var Hosts = []string{"c1", "c2", "c3", "c4"}

const (
	maxWaiting = 1 << 13 // calls of one session that nobody has collected
	recentKeys = 64
	// maxOversized is how many commands in a row may be over the limit, before all are taken to be.
	maxOversized = 32
)

// Load is a set of callers, which run in rounds.
type Load struct {
	*History
	Config  func(host string) raftonce.ClientConfig
	Command func(*rand.Rand) []byte
	Query   func(*rand.Rand) []byte // may be nil
	Rate    int                     // commands a second, from all callers
	Bulk    int                     // if not 0, each command is repeated to fill up to so many bytes
	Tempo   tempo.Tempo
	// Apply, if set, stands for Node.Apply, which one more caller then uses.
	Apply func(context.Context, []byte, ...raftonce.SubmitOption) ([]byte, error)
	// NodeQuery, if set, stands for Node.Query on any node, which two more callers then use.
	NodeQuery func(context.Context, []byte) ([]byte, error)
	// Plain says that the witness runs as a plain FSM, with no offers and no queries.
	Plain bool

	mu       sync.Mutex // keeps the calls of Command and Query apart
	keyed    []*command // the latest of this round
	keys     int
	light    bool
	answered map[string]time.Time // by host
	failed   error
}

// Start starts a round, which submits until ctx ends. Call wait once the cluster
// is whole again: it returns when every call has its result.
func (l *Load) Start(ctx context.Context, seed uint64) (wait func(patience time.Duration) error) {
	l.keyed, l.answered = nil, map[string]time.Time{}
	collecting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for i, host := range Hosts {
		c := &caller{
			Load: l, host: host, rand: rand.New(rand.NewPCG(seed, uint64(i))),
			began: time.Now(), collecting: collecting, running: &running,
		}
		c.noteAnswer()
		running.Go(func() { c.run(ctx) })
	}
	if l.Apply != nil {
		running.Go(func() { l.applyDirectly(ctx, rand.New(rand.NewPCG(seed, uint64(len(Hosts))))) })
	}
	for i := 1; i <= 2 && l.NodeQuery != nil && !l.Plain; i++ {
		running.Go(func() { l.askNodes(ctx, rand.New(rand.NewPCG(seed, uint64(len(Hosts)+i)))) })
	}
	return func(patience time.Duration) error {
		defer giveUp()
		timer := time.AfterFunc(patience, giveUp)
		running.Wait()
		if !timer.Stop() {
			return fmt.Errorf("commands were still unanswered %v after the last fault had ended", patience)
		}
		return l.failed
	}
}

// Lighten suspends Bulk until it is undone. The log then grows slowly, so that no snapshot
// comes to the rescue of a follower that cannot take it.
func (l *Load) Lighten() (undo func()) {
	set := func(light bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.light = light
	}
	set(true)
	return func() { set(false) }
}

// Answered returns when each host last had an answer that only the log can give.
func (l *Load) Answered() map[string]time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.answered)
}

// applyDirectly makes one call of Node.Apply after another. Each is a session of its own, as they have no order.
func (l *Load) applyDirectly(ctx context.Context, r *rand.Rand) {
	for pace := time.Tick(2 * l.Tempo.Beat); ctx.Err() == nil; <-pace {
		c := l.begin(l.newSession(), l.next(r))
		c.accepted = true
		calling, cancel := context.WithTimeout(ctx, tempo.UpTo(r, l.Tempo.Heartbeats(4)))
		reply, err := l.Apply(calling, c.takeBody(), c.options()...)
		cancel()
		l.finish(c, reply, err)
	}
}

// next picks what to submit.
func (l *Load) next(r *rand.Rand) *command {
	l.mu.Lock()
	defer l.mu.Unlock()
	roll, pick, offer, body := r.IntN(100), r.IntN(recentKeys), r.IntN(20) == 0 && !l.Plain, l.Command(r)
	if l.Bulk > 0 && !l.light {
		body = bytes.Repeat(body, 1+r.IntN(max(l.Bulk/len(body), 1)))
	}
	switch {
	case roll >= 10:
		return l.newCommand(body, "", offer)
	case roll < 5 || len(l.keyed) == 0:
		l.keys++
		cmd := l.newCommand(body, fmt.Sprint("key ", l.keys), offer)
		l.keyed = append(l.keyed[max(len(l.keyed)+1-recentKeys, 0):], cmd)
		return cmd
	case roll < 9:
		return l.keyed[pick%len(l.keyed)]
	default: // a key that another command has
		return l.newCommand(body, l.keyed[pick%len(l.keyed)].key, offer)
	}
}

// caller is one host. It runs one session after another.
type caller struct {
	*Load
	host       string
	rand       *rand.Rand
	began      time.Time
	submitted  int
	oversized  int // the latest commands, in a row
	collecting context.Context
	running    *sync.WaitGroup
}

type waiting struct {
	*call
	pending   *raftonce.Pending
	impatient bool
}

func (c *caller) run(ctx context.Context) {
	pace := time.NewTicker(c.Tempo.Beat)
	defer pace.Stop()
	for ; ctx.Err() == nil; <-pace.C {
		client, err := raftonce.Dial(ctx, c.Config(c.host))
		if err != nil {
			if errors.Is(err, raftonce.ErrTooManySessions) {
				c.noteAnswer()
			} else if ctx.Err() == nil {
				c.fail(err)
			}
			continue
		}
		calls := make(chan waiting, maxWaiting)
		collected := make(chan struct{})
		c.running.Go(func() {
			defer close(collected)
			c.collect(calls)
		})
		queries := rand.New(rand.NewPCG(c.rand.Uint64(), 0))
		if !c.Plain {
			c.running.Go(func() { c.ask(ctx, client, queries) })
		}
		c.session(ctx, client, calls, pace.C)
		close(calls)
		lingers := ctx.Err() != nil // the last session shows that every command gets an answer
		c.running.Go(func() {
			if lingers {
				<-collected
			}
			_ = client.Close()
		})
	}
}

func (c *caller) noteAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered[c.host] = time.Now()
}

// Failure returns what has kept a caller from going on, if anything has.
func (l *Load) Failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failed
}

func (l *Load) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = err
}

// session submits until it is time for the next. A caller that was held up makes
// up for it, so the rate is kept across outages.
func (c *caller) session(ctx context.Context, client *raftonce.Client, calls chan<- waiting, pace <-chan time.Time) {
	session, end := c.newSession(), time.Now().Add(tempo.UpTo(c.rand, c.Tempo.Session))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for ; time.Now().Before(end); <-pace {
		due := int(time.Since(c.began).Seconds() * float64(c.Rate) / float64(len(Hosts)))
		for ; c.submitted <= due; c.submitted++ {
			submitting, impatient := ctx, c.rand.IntN(100) == 0
			if c.rand.IntN(200) == 0 {
				submitting = ended
			}
			call := c.begin(session, c.next(c.rand))
			if pending := c.submit(submitting, client, call); pending != nil {
				c.oversized = 0
				calls <- waiting{call, pending, impatient}
			} else if ctx.Err() != nil || client.Err() != nil {
				return
			} else if errors.Is(call.err, raftonce.ErrTooLarge) {
				if c.oversized++; c.oversized >= maxOversized {
					c.fail(fmt.Errorf("no command of Schedule.Command fits, with the kit's %d bytes before it: %w", headerBytes, call.err))
					return
				}
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// submit returns nil if the call is over.
func (h *History) submit(ctx context.Context, client *raftonce.Client, c *call) *raftonce.Pending {
	pending, err := client.SubmitAsync(ctx, c.takeBody(), c.options()...)
	if c.accepted = err == nil; !c.accepted {
		h.finish(c, nil, err)
	}
	return pending
}

func (c *caller) collect(calls <-chan waiting) {
	ended, cancel := context.WithCancel(c.collecting)
	cancel()
	for w := range calls {
		if w.impatient {
			if _, err := w.pending.Wait(ended); errors.Is(err, context.Canceled) {
				w.impatience = err
			}
		}
		reply, err := w.pending.Wait(c.collecting)
		if c.finish(w.call, reply, err); w.acked() {
			c.noteAnswer()
		}
	}
}
