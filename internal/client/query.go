package client

import (
	"context"
	"fmt"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Query asks the service, after all commands accepted so far.
func (c *Client) Query(ctx context.Context, query []byte) ([]byte, error) {
	if err := c.checkSize(ctx, "a query", query); err != nil {
		return nil, ack.NotApplied(err)
	}
	hasRoom := func() bool {
		return c.queries.Len() < wire.MaxQueries && c.queries.Bytes() < c.terms().WindowBytes
	}
	if err := c.lockWithRoom(ctx, hasRoom); err != nil {
		return nil, ack.NotApplied(err)
	}
	p := c.callers.newPending()
	c.queries.Push(tcp.AppendMessage(nil, &wire.Query{Number: c.queries.Last() + 1, After: c.queue.Last(), Body: query}), p)
	c.unlockAndSend()

	if !p.Await(ctx) {
		return nil, ack.NotApplied(ctx.Err())
	}
	return p.Result()
}

func (v *conversation) answer(m *wire.Answer) error {
	c := v.client
	reply, err := wire.DecodeReply(m.Reply)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.Number <= c.queries.Floor() {
		return nil
	}
	p, ok := c.queries.Ack(m.Number)
	if !ok {
		return fmt.Errorf("the answer to query %d came after that to %d", m.Number, c.queries.Floor())
	}
	p.reply, p.err = reply.Result()
	c.callers.settle(p)
	v.progressed.Store(true)
	c.makeRoom()
	return nil
}
