package client

import (
	"fmt"

	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

func (v *conversation) read() error {
	var acked []*Pending
	for pongs := 0; ; {
		m, err := frame.Read(v.link.Conn, wire.MaxFrame)
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *wire.Acks:
			acked, err = v.settle(m, acked[:0])
			// Callers are woken outside the lock that they will want next.
			v.wakeCallers(acked...)
			clear(acked)
		case *wire.Rewind:
			v.mu.Lock()
			v.queue.Rewind()
			v.unlockAndSend()
		case *wire.Answer:
			err = v.answer(m)
		case *wire.Events:
			err = v.receive(m)
		case *wire.Pong:
			if len(m.Members) == 0 { // or else it may answer nothing
				pongs++
			}
			if pongs > 1 {
				v.progressed.Store(true)
			}
			v.finder.learn(v.finder.cluster, m.Members)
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

// settle gives commands their replies, and appends them to acked.
func (v *conversation) settle(acks *wire.Acks, acked []*Pending) ([]*Pending, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, encoded := range acks.Replies {
		seq := acks.First + uint64(i)
		if seq <= v.queue.Floor() {
			continue
		}
		reply, err := wire.DecodeReply(encoded)
		if err != nil {
			return acked, err
		}
		p, ok := v.queue.Ack(seq)
		if !ok {
			return acked, fmt.Errorf("an ack for number %d came after that for %d", seq, v.queue.Floor())
		}
		p.reply, p.err = outcome.Of(reply)
		acked = append(acked, p)
	}
	v.progressed.Store(true)
	v.makeRoom()
	return acked, nil
}
