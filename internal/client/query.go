package client

import (
	"context"
	"fmt"

	"github.com/raftonce/raftonce/internal/ack"
	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// Query asks the service, after all commands accepted so far.
func (c *Client) Query(ctx context.Context, query []byte) ([]byte, error) {
	if err := c.admit(ctx, "a query", query); err != nil {
		return nil, ack.NotApplied(err)
	}
	hasRoom := func() bool {
		return c.queries.Len() < wire.MaxQueries && c.queries.Bytes() < c.grant.Load().WindowBytes
	}
	if err := c.lockWithRoom(ctx, hasRoom); err != nil {
		return nil, ack.NotApplied(err)
	}
	p := c.newPending()
	c.queries.Push(frame.Append(nil, &wire.Query{Number: c.queries.Last() + 1, After: c.queue.Last(), Body: query}), p)
	c.unlockAndSend()

	if !p.Await(ctx) {
		return nil, ack.NotApplied(ctx.Err())
	}
	return p.Result()
}

func (v *conversation) answer(m *wire.Answer) error {
	reply, err := wire.DecodeReply(m.Reply)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if m.Number <= v.queries.Floor() {
		return nil
	}
	p, ok := v.queries.Ack(m.Number)
	if !ok {
		return fmt.Errorf("the answer to query %d came after that to %d", m.Number, v.queries.Floor())
	}
	p.reply, p.err = outcome.Of(reply)
	v.wakeCallers(p)
	v.progressed.Store(true)
	v.makeRoom()
	return nil
}
