package client

import (
	"context"
	"errors"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// Pending is a command that has been accepted.
type Pending struct {
	done      chan struct{}
	reply     []byte
	err       error
	abandoned bool // it was settled without an ack
}

// Done is closed when the command is settled.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Result may be called once Done is closed.
func (p *Pending) Result() ([]byte, error) { return p.reply, p.err }

// Await reports whether the command was settled before ctx ended.
func (p *Pending) Await(ctx context.Context) bool {
	select {
	case <-p.done:
		return true
	case <-ctx.Done():
	}
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *Pending) abandon(err error) {
	p.err, p.abandoned = err, true
	close(p.done)
}

// Submit gives cmd its number, waiting while the window is full. From then on
// it is sent until the session ends, whatever becomes of ctx: to drop it would
// leave a hole.
func (c *Client) Submit(ctx context.Context, cmd *wire.Command) (*Pending, error) {
	if err := ctx.Err(); err != nil {
		return nil, ack.NotApplied(err)
	}
	if limit := c.grant.Load().MaxMessageBytes; len(cmd.Body) > limit {
		return nil, ack.NotApplied(outcome.TooLarge("a command", len(cmd.Body), limit))
	}
	p, encoded := &Pending{done: make(chan struct{})}, cmd.Encode()

	if err := c.lockWithRoom(ctx, c.windowOpen); err != nil {
		return nil, ack.NotApplied(err)
	}
	c.queue.Push(encoded, p)
	c.last = p
	c.unlockAndSend()
	return p, nil
}

func (c *Client) windowOpen() bool {
	grant := c.grant.Load()
	return c.queue.Len() < grant.WindowCommands && c.queue.Bytes() < grant.WindowBytes
}

// lockWithRoom returns with c.mu held and hasRoom true, or with an error.
func (c *Client) lockWithRoom(ctx context.Context, hasRoom func() bool) error {
	for {
		c.mu.Lock()
		if err := c.refusal; err != nil {
			c.mu.Unlock()
			return err
		}
		if hasRoom() {
			return nil
		}
		if c.room == nil {
			c.room = make(chan struct{})
		}
		room := c.room
		c.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Client) makeRoom() {
	if c.room != nil {
		close(c.room)
		c.room = nil
	}
}

func (c *Client) unlockAndSend() {
	if c.dozing {
		c.dozing = false
		signal(c.rouse)
	}
	c.mu.Unlock()
	signal(c.wake)
}

// Flush waits until every command accepted so far has its ack.
func (c *Client) Flush(ctx context.Context) error {
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	switch {
	case last == nil:
		return nil
	case !last.Await(ctx):
		return ack.Unknown(ctx.Err())
	case last.abandoned:
		// The last may never have been sent, while earlier ones were.
		return ack.Unknown(errors.Unwrap(c.Err()))
	}
	return nil
}
