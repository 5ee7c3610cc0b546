package client

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/ack"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// These bound the backoff between tries to reopen while the table is full.
const (
	minReopenPause = 250 * time.Millisecond
	maxReopenPause = 5 * time.Second
)

// open starts a new session, and returns a connection that has it.
func (c *Client) open(ctx context.Context) (*connection, error) {
	id, err := uuid.NewRandom()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.session = wire.Session{ID: id}
	c.mu.Unlock()
	for expected := uint64(0); ; {
		link, err := c.connect(ctx, &wire.Open{ID: id, Name: c.Name, Expected: expected})
		var taken *takenError
		if !errors.As(err, &taken) {
			return link, err
		}
		expected = taken.epoch
	}
}

// takenError tells whose name we must take over.
type takenError struct{ epoch uint64 }

func (*takenError) Error() string { return "the name has changed hands" }

// connect finds the leader, and returns a connection that has the session.
func (c *Client) connect(ctx context.Context, first wire.Message) (*connection, error) {
	link, answer, err := c.finder.find(ctx, first, c.grant.Load())
	if err != nil {
		return nil, err
	}
	switch m := answer.(type) {
	case *wire.Welcome:
		c.grant.Store(m)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.session.Epoch = m.Epoch
		c.queue.Rewind()
		c.queries.Rewind()
		c.makeRoom() // the window may have grown
		return link, nil
	case *wire.Taken:
		err = &takenError{m.Epoch}
	case *wire.Ended:
		err = outcome.Ended(m.Reason)
	}
	_ = link.Close()
	return nil, err
}

// run is the client's goroutine.
func (c *Client) run(ctx context.Context, link *connection) {
	var err error
	for err == nil {
		if err = c.keep(ctx, link); c.mayReopen(err) {
			c.Log.Warn("the session has expired; opening a new one", "session", c.Session())
			c.mu.Lock()
			c.abandon(err)
			c.mu.Unlock()
			link, err = c.reopen(ctx)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	// If the answer to a goodbye is lost, the session is found gone, as if expired.
	if ctx.Err() != nil || c.goodbye {
		err = outcome.ErrClosed
	}
	c.stop()
	c.refusal, c.err = err, err
	c.abandon(err)
	close(c.done)
}

// keep carries a session from connection to connection, and returns why it has
// ended. Reconnecting never opens: in a new session, a command that has applied
// would apply again.
func (c *Client) keep(ctx context.Context, link *connection) error {
	pause := newPace(c.grant.Load()).backoff
	for doubts := 0; ; {
		v, start := &conversation{Client: c, link: link, doubts: doubts}, time.Now()
		err := v.run(ctx)
		if doubts = v.doubts; v.ended || ctx.Err() != nil {
			return err
		}
		c.Log.Debug("lost the leader", "error", err)
		// Each search starts with no pause, so a leader that drops every client that
		// it welcomes would be asked again without end.
		if v.progressed.Load() || time.Since(start) > pause.most {
			pause.reset()
		} else if err := pause.wait(ctx); err != nil {
			return err
		}
		c.mu.Lock()
		resume := &wire.Resume{Session: c.session, Floor: c.queue.Floor(), Name: c.Name}
		c.mu.Unlock()
		if link, err = c.connect(ctx, resume); err != nil {
			return err
		}
	}
}

// mayReopen is false after a restore, which the user must hear of even if no
// command was in flight.
func (c *Client) mayReopen(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Reopen && c.refusal == nil && errors.Is(cause, outcome.ErrSessionExpired) && !errors.Is(cause, outcome.ErrRestored)
}

func (c *Client) reopen(ctx context.Context) (*connection, error) {
	pause := backoff{least: minReopenPause, most: maxReopenPause}
	for {
		link, err := c.open(ctx)
		if !errors.Is(err, outcome.ErrTooManySessions) {
			return link, err
		}
		if err := pause.wait(ctx); err != nil {
			return nil, err
		}
	}
}

// abandon settles all that belonged to a session that has ended. It needs c.mu.
func (c *Client) abandon(cause error) {
	if s := c.subscription; s != nil {
		c.subscription = nil
		s.finish(cause)
	}
	if c.last != nil && c.last.state.Load() != settled {
		c.lost = cause
	}
	c.queue.Abandon(cause, (*Pending).abandon)
	c.queries.Abandon(cause, func(p *Pending, _ error) { p.abandon(ack.NotApplied(cause)) })
	c.makeRoom()
}
