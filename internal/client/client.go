// Package client is one session, seen from its owner. It finds the leader,
// keeps the session alive, and sends every command until it has an ack or the
// session has ended.
//
// [Client.Submit] numbers a command, and puts it in an ack.Queue. The keeper finds the leader,
// and holds a conversation with it: the writer sends what is in the queue, and the reader
// settles each command as its ack comes. When a conversation ends, the keeper rewinds the
// queue, and starts the next.
package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Close waits this long for acks, and then this long for the session's end.
const (
	closeAckTimeout     = 2 * time.Second
	closeGoodbyeTimeout = time.Second
)

// Config is what a Client needs.
type Config struct {
	Addrs  []string
	Name   string
	Reopen bool
	Dialer tcp.Dialer
	Log    *slog.Logger
}

// Client is safe for concurrent use.
type Client struct {
	cfg        Config
	cursor     []byte
	links      bool // its first leader speaks a protocol that has them
	stop       context.CancelFunc
	done       chan struct{}
	closed     chan struct{} // closed by Close
	once       sync.Once
	pumps      sync.WaitGroup // of subscriptions
	wakeWriter queue.Bell
	expect     queue.Bell                   // tells an idle watchdog that an answer is awaited
	welcome    atomic.Pointer[wire.Welcome] // the latest
	lostAt     atomic.Pointer[time.Time]    // when it began to look for a leader, or nil
	callers    callers

	mu           sync.Mutex
	session      wire.Session
	queue        ack.Queue[*Pending]
	memory       queue.Slab          // for what is in queue
	queries      ack.Queue[*Pending] // whole frames
	subscription *Subscription
	lost         error         // why commands were abandoned that no Flush has reported
	last         *Pending      // the latest accepted
	room         chan struct{} // not nil while someone waits for credit; closed to wake them
	idle         bool          // the watchdog sleeps until the next keep-alive
	goodbye      bool          // the writer should end the session
	refusal      error         // why nothing more is accepted
	err          error         // why the client has ended
	sent         uint64        // the highest number that this session has sent
	stats        Stats
}

func newClient(cfg Config) (*Client, *keeper) {
	c := &Client{
		cfg:        cfg,
		done:       make(chan struct{}),
		closed:     make(chan struct{}),
		wakeWriter: queue.NewBell(),
		expect:     queue.NewBell(),
	}
	c.callers.writer = c.wakeWriter
	return c, &keeper{client: c, finder: newFinder(cfg.Dialer, cfg.Addrs, cfg.Log), outlives: never}
}

// Dial opens a session. It tries until ctx ends.
func Dial(ctx context.Context, cfg Config) (*Client, error) {
	c, k := newClient(cfg)
	if cfg.Reopen {
		k.outlives = expiry
	}
	link, err := k.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("raftonce: cannot open a session: %w", err)
	}
	c.cursor, c.links = c.welcome.Load().Cursor, link.confirms
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go k.run(ctx, link)
	return c, nil
}

// Start returns a client that has no session yet, and opens one whenever it has none.
func Start(cfg Config) *Client {
	c, k := newClient(cfg)
	k.outlives, k.pauses = anything, true
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	go k.run(ctx, nil)
	return c
}

// noSession gives no credit, so that nothing is accepted without one.
var noSession = &wire.Welcome{MaxMessageBytes: wire.MaxMessage}

func (c *Client) terms() *wire.Welcome { return cmp.Or(c.welcome.Load(), noSession) }

// Cursor returns the name's cursor as Dial found it.
func (c *Client) Cursor() []byte { return bytes.Clone(c.cursor) }

// SpeaksLinks reports whether the node that opened the session can read a link's commands.
func (c *Client) SpeaksLinks() bool { return c.links }

// LostFor is how long the client has been looking for a leader, or 0.
func (c *Client) LostFor() time.Duration {
	if since := c.lostAt.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// Session returns the session's epoch.
func (c *Client) Session() uint64 { return c.terms().Epoch }

// Done is closed when the client has ended, and every Pending is settled.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err says why the client has ended, or is nil.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		return nil
	}
	return fmt.Errorf("raftonce: %w", c.err)
}

// Close ends the session, having waited a little for acks.
func (c *Client) Close() {
	c.mu.Lock()
	if c.refusal == nil {
		c.refusal = wire.ErrClosed
	}
	c.makeRoom()
	last := c.last
	c.mu.Unlock()

	// Flush would do for this wait, but it reports a loss only once, and that is for the user to hear.
	ctx, cancel := context.WithTimeout(context.Background(), closeAckTimeout)
	defer cancel()
	if last != nil && !last.Await(ctx) {
		c.cfg.Log.Debug("closing with commands in flight")
	}

	c.mu.Lock()
	c.goodbye = true
	c.mu.Unlock()
	c.wakeWriter.Ring()
	if c.welcome.Load() == nil { // there is no session to end
		c.stop()
	}
	select {
	case <-c.done:
	case <-time.After(closeGoodbyeTimeout): // the session will expire instead
		c.stop()
		<-c.done
	}
	c.once.Do(func() { close(c.closed) })
	c.pumps.Wait()
}

// Abort stops a client that has no subscription, at once. Its session is left to expire.
func (c *Client) Abort() {
	c.stop()
	<-c.done
}

// abandon settles all that belonged to a session that has ended. It needs c.mu.
func (c *Client) abandon(cause error) {
	if s := c.subscription; s != nil {
		c.subscription = nil
		s.finish(cause)
	}
	if c.last != nil && !c.last.IsDone() {
		c.lost = cause
	}
	c.queue.Abandon(cause, (*Pending).abandon)
	c.sent = 0
	c.queries.Abandon(cause, func(p *Pending, _ error) { p.abandon(ack.NotApplied(cause)) })
	c.makeRoom()
}
