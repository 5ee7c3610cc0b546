// Package client is one session, seen from its owner. It finds the leader,
// keeps the session alive, and sends every command until it has an ack or the
// session has ended.
package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/transport"
)

// Close waits this long for acks, and then this long for the session's end.
const (
	closeAckTimeout     = 2 * time.Second
	closeGoodbyeTimeout = time.Second
)

// Config is what a Client needs.
type Config struct {
	Addrs  []string
	Dialer transport.Dialer
	Log    *slog.Logger
}

// Client is safe for concurrent use.
type Client struct {
	log    *slog.Logger
	finder *finder
	stop   context.CancelFunc
	done   chan struct{}
	wake   chan struct{}                // tells the writer that there may be work
	rouse  chan struct{}                // tells a dozing watchdog that an answer is awaited
	grant  atomic.Pointer[wire.Welcome] // the latest

	mu      sync.Mutex
	session wire.Session
	queue   ack.Queue[*Pending]
	last    *Pending      // the latest accepted
	room    chan struct{} // not nil while someone waits for the window; closed to wake them
	dozing  bool
	goodbye bool  // the writer should end the session
	refusal error // why nothing more is accepted
	err     error // why the client has ended
}

// Dial opens a session. It tries until ctx ends.
func Dial(ctx context.Context, cfg Config) (*Client, error) {
	id, err := uuid.NewRandom()
	if err != nil {
		return nil, err
	}
	c := &Client{
		log:     cfg.Log,
		finder:  newFinder(cfg.Dialer, cfg.Addrs),
		done:    make(chan struct{}),
		wake:    make(chan struct{}, 1),
		rouse:   make(chan struct{}, 1),
		session: wire.Session{ID: id},
	}
	link, err := c.connect(ctx, &wire.Open{ID: id})
	if err != nil {
		return nil, fmt.Errorf("raftonce: cannot open a session: %w", err)
	}
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go c.run(ctx, link)
	return c, nil
}

// connect finds the leader, and returns a connection that has the session.
func (c *Client) connect(ctx context.Context, first wire.Message) (*transport.Conn, error) {
	link, answer, err := c.finder.find(ctx, first, c.grant.Load())
	if err != nil {
		return nil, err
	}
	welcome, ok := answer.(*wire.Welcome)
	if !ok {
		_ = link.Close()
		return nil, outcome.Ended(answer.(*wire.Ended).Reason)
	}
	c.grant.Store(welcome)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session.Epoch = welcome.Epoch
	c.queue.Rewind()
	c.makeRoom() // the window may have grown
	return link, nil
}

// run carries the session from connection to connection. Reconnecting never
// opens: in a new session, a command that has applied would apply again.
func (c *Client) run(ctx context.Context, link *transport.Conn) {
	var err error
	for doubts := 0; err == nil; {
		v := &conversation{Client: c, link: link, doubts: doubts}
		err = v.run(ctx)
		if doubts = v.doubts; v.ended || ctx.Err() != nil {
			break
		}
		c.log.Debug("lost the leader", "error", err)
		c.mu.Lock()
		resume := &wire.Resume{Session: c.session, Floor: c.queue.Floor()}
		c.mu.Unlock()
		link, err = c.connect(ctx, resume)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// If the answer to a goodbye is lost, the session is found gone, as if expired.
	if ctx.Err() != nil || c.goodbye {
		err = outcome.ErrClosed
	}
	c.stop()
	c.refusal, c.err = err, err
	c.queue.Abandon(err, (*Pending).abandon)
	c.makeRoom()
	close(c.done)
}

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
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), closeAckTimeout)
	defer cancel()
	if err := c.Flush(ctx); errors.Is(err, context.DeadlineExceeded) {
		c.log.Debug("closing with commands in flight")
	}

	c.mu.Lock()
	c.goodbye = true
	c.mu.Unlock()
	signal(c.wake)
	select {
	case <-c.done:
	case <-time.After(closeGoodbyeTimeout): // the session will expire instead
		c.stop()
		<-c.done
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
