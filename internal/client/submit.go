package client

import (
	"context"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

// smallCommand is the most that is copied under the client's lock, into memory that commands share.
const smallCommand = 1024

// Submit gives cmd its number, waiting while the client has no credit. From then on
// it is sent until the session ends, whatever becomes of ctx: to drop it would
// leave a hole.
func (c *Client) Submit(ctx context.Context, cmd *wire.Command) (*Pending, error) {
	err := c.checkSize(ctx, "a command", cmd.Body)
	if err == nil && c.cfg.Name == "" && (cmd.Cursor != nil || cmd.Op == wire.DeleteName) {
		err = wire.ErrNoName
	}
	if err != nil {
		return nil, ack.NotApplied(err)
	}
	p := c.callers.newPending()
	var encoded []byte
	if cmd.Room() > smallCommand {
		encoded = cmd.Encode()
	}
	if err := c.lockWithRoom(ctx, c.hasCredit); err != nil {
		return nil, ack.NotApplied(err)
	}
	if encoded == nil {
		encoded = cmd.Append(c.memory.Take(cmd.Room()))
	}
	c.push(p, encoded)
	c.unlockAndSend()
	return p, nil
}

func (c *Client) checkSize(ctx context.Context, what string, body []byte) error {
	if limit := c.terms().MaxMessageBytes; len(body) > limit {
		return wire.TooLarge(what, len(body), limit)
	}
	return ctx.Err()
}

// push needs c.mu.
func (c *Client) push(p *Pending, encoded []byte) *Pending {
	c.queue.Push(encoded, p)
	c.last = p
	return p
}

// Credit returns what is left of the session's window. Submit waits unless both are above 0.
func (c *Client) Credit() (commands, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.credit()
}

func (c *Client) credit() (commands, bytes int) {
	welcome := c.terms()
	return welcome.WindowCommands - c.queue.Len(), welcome.WindowBytes - c.queue.Bytes()
}

func (c *Client) hasCredit() bool {
	commands, bytes := c.credit()
	return commands > 0 && bytes > 0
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
	if c.idle {
		c.idle = false
		c.expect.Ring()
	}
	c.mu.Unlock()
	if !c.callers.anyWaking() { // if some are, the last of them wakes the writer
		c.wakeWriter.Ring()
	}
}

// Flush waits until every command accepted so far has its ack.
func (c *Client) Flush(ctx context.Context) error {
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	if last != nil && !last.Await(ctx) {
		return ack.Unknown(ctx.Err())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	cause := c.lost
	if cause == nil && last != nil && last.abandoned {
		cause = wire.ErrSessionExpired // another Flush has reported it meanwhile
	}
	if cause == nil {
		return nil
	}
	if c.err == nil { // in a new session, start afresh
		if c.lost = nil; c.last == last {
			c.last = nil
		}
	}
	return ack.Unknown(cause)
}

func (c *Client) awaitsAnswer() bool {
	return c.queue.Len() > 0 || c.queries.Len() > 0 || c.subscription != nil
}
