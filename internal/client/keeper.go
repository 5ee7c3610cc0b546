package client

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/wire"
)

// These bound the backoff between tries to reopen while the table is full.
const (
	minReopenPause = 250 * time.Millisecond
	maxReopenPause = 5 * time.Second
)

// keeper opens a client's session, and carries it from leader to leader. One goroutine uses it at a time.
type keeper struct {
	client *Client
	finder *finder
}

// open starts a new session, and returns a connection that has it.
func (k *keeper) open(ctx context.Context) (*connection, error) {
	c := k.client
	id, err := uuid.NewRandom()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.session = wire.Session{ID: id}
	c.mu.Unlock()
	for expected := uint64(0); ; {
		link, err := k.connect(ctx, &wire.Open{ID: id, Name: c.cfg.Name, Expected: expected})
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
func (k *keeper) connect(ctx context.Context, first wire.Message) (*connection, error) {
	c := k.client
	began := time.Now()
	c.lostAt.Store(&began)
	defer c.lostAt.Store(nil)
	link, answer, err := k.finder.find(ctx, first, c.welcome.Load())
	if err != nil {
		return nil, err
	}
	switch m := answer.(type) {
	case *wire.Welcome:
		c.welcome.Store(m)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.session.Epoch = m.Epoch
		c.queue.Rewind()
		c.queries.Rewind()
		c.makeRoom() // the credit may have grown
		return link, nil
	case *wire.Taken:
		err = &takenError{m.Epoch}
	case *wire.Ended:
		err = m.Reason.Err()
	}
	_ = link.Close()
	return nil, err
}

// run is the client's goroutine.
func (k *keeper) run(ctx context.Context, link *connection) {
	c := k.client
	var err error
	for err == nil {
		if err = k.keep(ctx, link); k.mayReopen(err) {
			c.cfg.Log.Warn("the session has expired; opening a new one", "session", c.Session())
			c.mu.Lock()
			c.abandon(err)
			c.mu.Unlock()
			link, err = k.reopen(ctx)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	// If the answer to a goodbye is lost, the session is found gone, as if expired.
	if ctx.Err() != nil || c.goodbye {
		err = wire.ErrClosed
	}
	c.stop()
	c.refusal, c.err = err, err
	c.abandon(err)
	close(c.done)
}

// keep carries a session from connection to connection, and returns why it has
// ended. Reconnecting never opens: in a new session, a command that has applied
// would apply again.
func (k *keeper) keep(ctx context.Context, link *connection) error {
	c := k.client
	pause := newPace(c.welcome.Load()).backoff
	for silences := 0; ; {
		v, start := &conversation{client: c, finder: k.finder, link: link, silences: silences}, time.Now()
		err := v.run(ctx)
		if silences = v.silences; v.ended || ctx.Err() != nil {
			return err
		}
		c.cfg.Log.Debug("lost the leader", "error", err)
		// Each search starts with no pause, so a leader that drops every client that
		// it welcomes would be asked again without end.
		if v.progressed.Load() || time.Since(start) > pause.most {
			pause.reset()
		} else if err := pause.wait(ctx); err != nil {
			return err
		}
		c.mu.Lock()
		resume := &wire.Resume{Session: c.session, Floor: c.queue.Floor(), Name: c.cfg.Name}
		c.mu.Unlock()
		if link, err = k.connect(ctx, resume); err != nil {
			return err
		}
	}
}

// mayReopen is false after a restore, which the user must hear of even if no
// command was in flight.
func (k *keeper) mayReopen(cause error) bool {
	c := k.client
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cfg.Reopen && c.refusal == nil && errors.Is(cause, wire.ErrSessionExpired) && !errors.Is(cause, wire.ErrRestored)
}

func (k *keeper) reopen(ctx context.Context) (*connection, error) {
	pause := backoff{least: minReopenPause, most: maxReopenPause}
	for {
		link, err := k.open(ctx)
		if !errors.Is(err, wire.ErrTooManySessions) {
			return link, err
		}
		if err := pause.wait(ctx); err != nil {
			return nil, err
		}
	}
}
