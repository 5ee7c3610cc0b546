package main

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/session"
)

// rpc reaches one node.
type rpc func(entry) (result, error)

// client is one session. Each command in its queue has the function that takes its reply.
type client struct {
	nodes []rpc
	batch session.Batch // with the session's ID and epoch
	queue ack.Queue[func(reply []byte, err error)]
}

func dial(ctx context.Context, nodes []rpc) (*client, error) {
	c := &client{nodes: slices.Clone(nodes), batch: session.Batch{ID: uuid.New()}}
	opened, err := c.insist(ctx, entry{Open: &session.Request{ID: c.batch.ID, TTL: sessionTTL}})
	c.batch.Epoch = opened.Epoch
	return c, err
}

// insist tries node after node. It ignores what each error says of its own attempt, since an earlier
// one may have applied, and a second copy of an entry does no harm.
func (c *client) insist(ctx context.Context, e entry) (result, error) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		switch r, err := c.nodes[0](e); {
		case r.Full:
			return r, session.ErrFull
		case r.Ended:
			return r, session.ErrEnded
		case err == nil:
			return r, nil
		}
		c.nodes = append(c.nodes[1:], c.nodes[0])
	}
	return result{}, ctx.Err()
}

// flush sends the queue until every command has its reply. After an error, dial again.
func (c *client) flush(ctx context.Context) error {
	for c.queue.Len() > 0 {
		b := c.batch
		b.Floor, b.First = c.queue.Floor(), c.queue.Floor()+1
		c.queue.Rewind()
		for _, cmd, ok := c.queue.Next(window.Replies, window.Bytes); ok; _, cmd, ok = c.queue.Next(window.Replies, window.Bytes) {
			b.Commands = append(b.Commands, cmd)
		}
		r, err := c.insist(ctx, entry{Batch: b})
		if err != nil {
			c.batch = session.Batch{} // the queue's numbers start again, so this session must not be used
			// Only now can an outcome stay unknown. Abandon tells each command which it is.
			c.queue.Abandon(err, func(done func([]byte, error), outcome error) { done(nil, outcome) })
			return err
		}
		for i, reply := range r.Replies {
			if done, ok := c.queue.Ack(r.First + uint64(i)); ok {
				done(reply, nil)
			}
		}
	}
	return nil
}
