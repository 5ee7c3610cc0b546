package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/wire"
)

// These bound the backoff between tries to reopen after a refusal, as while the table is full.
const (
	minReopenPause = 250 * time.Millisecond
	maxReopenPause = 5 * time.Second
)

// keeper opens a client's session, and carries it from leader to leader. One goroutine uses it at a time.
type keeper struct {
	client *Client
	finder *finder
	// outlives says whether to try for a new session, after this has ended one or has refused one.
	outlives func(cause error) bool
	// pauses makes the client accept nothing between sessions, as before its first.
	pauses bool
}

func never(error) bool    { return false }
func anything(error) bool { return true }

// expiry is false after a restore, which the user must hear of even if no command was in flight.
func expiry(cause error) bool {
	return errors.Is(cause, wire.ErrTooManySessions) || (errors.Is(cause, wire.ErrSessionExpired) && !errors.Is(cause, wire.ErrRestored))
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
		if c.stats.Connected = true; c.session.Epoch == 0 {
			c.stats.Sessions++
		} else {
			c.stats.Reconnects++
		}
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

// run is the client's goroutine. link is nil if there is no session yet.
func (k *keeper) run(ctx context.Context, link *connection) {
	c := k.client
	var err error
	if link == nil {
		link, err = k.reopen(ctx)
	}
	for err == nil {
		if err = k.keep(ctx, link); k.mayReopen(ctx, err) {
			c.cfg.Log.Warn("the session has expired; opening a new one", "session", c.Session(), "cause", err)
			c.mu.Lock()
			if k.pauses {
				// That takes its credit. A command that it accepted now would have no session to
				// expire with, and could be sent when its key has long been forgotten.
				c.welcome.Store(nil)
			}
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
	c.refusal, c.err = cmp.Or(c.refusal, err), err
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
		c.mu.Lock()
		c.stats.Connected = false
		c.mu.Unlock()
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

func (k *keeper) mayReopen(ctx context.Context, cause error) bool {
	c := k.client
	c.mu.Lock()
	defer c.mu.Unlock()
	return ctx.Err() == nil && c.refusal == nil && k.outlives(cause)
}

func (k *keeper) reopen(ctx context.Context) (*connection, error) {
	pause := backoff{least: minReopenPause, most: maxReopenPause}
	for {
		link, err := k.open(ctx)
		if err == nil || ctx.Err() != nil || !k.outlives(err) {
			return link, err
		}
		k.client.cfg.Log.Warn("cannot open a session; trying again", "error", err)
		if err := pause.wait(ctx); err != nil {
			return nil, err
		}
	}
}
