// Package client is one session, seen from its owner. It finds the leader,
// keeps the session alive, and sends every command until it has an ack or the
// session has ended.
package client

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/ack"
	"github.com/raftonce/raftonce/internal/bell"
	"github.com/raftonce/raftonce/internal/outcome"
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
	Config
	cursor []byte
	finder *finder
	stop   context.CancelFunc
	done   chan struct{}
	closed chan struct{} // closed by Close
	once   sync.Once
	pumps  sync.WaitGroup               // of subscriptions
	wake   bell.Bell                    // tells the writer that there may be work
	rouse  bell.Bell                    // tells a dozing watchdog that an answer is awaited
	grant  atomic.Pointer[wire.Welcome] // the latest
	waking atomic.Int64                 // callers that have been woken, and have not run yet

	mu           sync.Mutex
	session      wire.Session
	queue        ack.Queue[*Pending]
	queries      ack.Queue[*Pending] // whole frames
	subscription *Subscription
	lost         error         // why commands were abandoned that no Flush has reported
	last         *Pending      // the latest accepted
	room         chan struct{} // not nil while someone waits for the window; closed to wake them
	dozing       bool
	goodbye      bool  // the writer should end the session
	refusal      error // why nothing more is accepted
	err          error // why the client has ended
}

// Dial opens a session. It tries until ctx ends.
func Dial(ctx context.Context, cfg Config) (*Client, error) {
	c := &Client{
		Config: cfg,
		finder: newFinder(cfg.Dialer, cfg.Addrs),
		done:   make(chan struct{}),
		closed: make(chan struct{}),
		wake:   bell.New(),
		rouse:  bell.New(),
	}
	link, err := c.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("raftonce: cannot open a session: %w", err)
	}
	c.cursor = c.grant.Load().Cursor
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go c.run(ctx, link)
	return c, nil
}

// Cursor returns the name's cursor as Dial found it.
func (c *Client) Cursor() []byte { return bytes.Clone(c.cursor) }

// Session returns the session's epoch.
func (c *Client) Session() uint64 { return c.grant.Load().Epoch }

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
		c.refusal = outcome.ErrClosed
	}
	c.makeRoom()
	last := c.last
	c.mu.Unlock()

	// Flush would do for this wait, but it reports a loss only once, and that is for the user to hear.
	ctx, cancel := context.WithTimeout(context.Background(), closeAckTimeout)
	defer cancel()
	if last != nil && !last.Await(ctx) {
		c.Log.Debug("closing with commands in flight")
	}

	c.mu.Lock()
	c.goodbye = true
	c.mu.Unlock()
	c.wake.Ring()
	select {
	case <-c.done:
	case <-time.After(closeGoodbyeTimeout): // the session will expire instead
		c.stop()
		<-c.done
	}
	c.once.Do(func() { close(c.closed) })
	c.pumps.Wait()
}
