package client

import (
	"fmt"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

func (v *conversation) read() error {
	c := v.client
	var acked []*Pending
	for pongs := 0; ; {
		m, err := v.link.ReadMessage(wire.MaxFrame)
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *wire.Acks:
			acked, err = v.recordReplies(m, acked[:0])
			// Callers are woken outside the lock that they will want next.
			c.callers.settle(acked...)
			clear(acked)
		case *wire.Rewind:
			c.mu.Lock()
			c.queue.Rewind()
			c.unlockAndSend()
		case *wire.Answer:
			err = v.answer(m)
		case *wire.Events:
			err = v.receive(m)
		case *wire.Pong:
			if len(m.Members) == 0 { // a Pong with members may have come unasked, so it does not count
				pongs++
			}
			if pongs > 1 {
				v.progressed.Store(true)
			}
			v.finder.learn(v.finder.cluster, m.Members)
		case *wire.Ended:
			v.ended = true
			err = m.Reason.Err()
		default:
			err = fmt.Errorf("%w: %T within a session", wire.ErrMalformed, m)
		}
		if err != nil {
			return err
		}
	}
}

// recordReplies gives commands their replies, and appends them to acked.
func (v *conversation) recordReplies(acks *wire.Acks, acked []*Pending) ([]*Pending, error) {
	c := v.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, encoded := range acks.Replies {
		seq := acks.First + uint64(i)
		if seq <= c.queue.Floor() {
			continue
		}
		reply, err := wire.DecodeReply(encoded)
		if err != nil {
			return acked, err
		}
		p, ok := c.queue.Ack(seq)
		if !ok {
			return acked, fmt.Errorf("an ack for number %d came after that for %d", seq, c.queue.Floor())
		}
		p.reply, p.err = reply.Result()
		p.replayed = reply.Replayed
		acked = append(acked, p)
	}
	if c.queue.Len() == 0 {
		c.memory = queue.Slab{} // an idle client keeps none
	}
	v.progressed.Store(true)
	c.makeRoom()
	return acked, nil
}
