package client

import (
	"fmt"

	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

func (v *conversation) read() error {
	var settled []*Pending
	for pongs := 0; ; {
		m, err := frame.Read(v.link, wire.MaxFrame)
		if err != nil {
			return err
		}
		v.heard.Store(true)
		switch m := m.(type) {
		case *wire.Acks:
			settled, err = v.settle(m, settled[:0])
			// Callers are woken outside the lock that they will want next.
			for _, p := range settled {
				close(p.done)
			}
			clear(settled)
		case *wire.Rewind:
			v.mu.Lock()
			v.queue.Rewind()
			v.unlockAndSend()
		case *wire.Answer:
			err = v.answer(m)
		case *wire.Events:
			err = v.receive(m)
		case *wire.Pong:
			if pongs++; pongs > 1 {
				v.progressed.Store(true)
			}
			v.finder.learn(m.Members)
		case *wire.Ended:
			v.ended = true
			err = outcome.Ended(m.Reason)
		default:
			err = fmt.Errorf("%w: %T within a session", wire.ErrMalformed, m)
		}
		if err != nil {
			return err
		}
	}
}

// settle gives commands their replies, and appends them to settled.
func (v *conversation) settle(acks *wire.Acks, settled []*Pending) ([]*Pending, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, encoded := range acks.Replies {
		seq := acks.First + uint64(i)
		if seq <= v.queue.Floor() {
			continue
		}
		reply, err := wire.DecodeReply(encoded)
		if err != nil {
			return settled, err
		}
		p, ok := v.queue.Ack(seq)
		if !ok {
			return settled, fmt.Errorf("an ack for number %d came after that for %d", seq, v.queue.Floor())
		}
		p.reply, p.err = outcome.Of(reply)
		settled = append(settled, p)
	}
	v.progressed.Store(true)
	v.makeRoom()
	if v.queue.Sent() < v.queue.Last() {
		signal(v.wake) // there is credit again
	}
	return settled, nil
}
