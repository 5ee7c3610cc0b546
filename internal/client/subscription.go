package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// Subscription receives a session's events.
type Subscription struct {
	client *Client
	number uint64 // of the command that made it
	events chan []byte
	more   queue.Bell
	closed chan struct{}

	// Guarded by client.mu.
	floor     uint64   // the user has taken this many events
	buffer    [][]byte // the next ones; the leader's mailbox has them too, and so bounds this
	end       error    // what follows the buffer
	err       error    // end, once the user has reached it
	cancelled bool
}

// Subscribe asks for events from now on. It is a numbered command, so it happens
// once, and in order with the others.
func (c *Client) Subscribe(ctx context.Context) (*Subscription, error) {
	if err := ctx.Err(); err != nil {
		return nil, ack.NotApplied(err)
	}
	if err := c.lockWithRoom(ctx, c.hasCredit); err != nil {
		return nil, ack.NotApplied(err)
	}
	if c.subscription != nil {
		c.mu.Unlock()
		return nil, ack.NotApplied(errors.New("this client has a subscription already; close that first"))
	}
	p := c.push(c.callers.newPending(), (&wire.Command{Op: wire.Subscribe}).Encode())
	s := &Subscription{
		client: c,
		number: c.queue.Last(),
		events: make(chan []byte),
		more:   queue.NewBell(),
		closed: make(chan struct{}),
	}
	c.subscription = s
	c.pumps.Go(s.pump)
	c.unlockAndSend()

	var err error
	if p.Await(ctx) {
		_, err = p.Result()
	} else {
		err = ack.NotApplied(ctx.Err()) // if it does apply, the next command undoes it
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Events is closed when the subscription has ended.
func (s *Subscription) Events() <-chan []byte { return s.events }

// Err says why the subscription has ended, or is nil.
func (s *Subscription) Err() error {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.err
}

// Close ends the subscription.
func (s *Subscription) Close() {
	c := s.client
	c.mu.Lock()
	if !s.cancelled {
		s.cancelled = true
		close(s.closed)
	}
	s.finish(wire.ErrClosed)
	c.unlockAndSend()
	for range s.events { // the pump may have one more on offer before it ends
	}
}

// finish takes no more events. It needs client.mu.
func (s *Subscription) finish(cause error) {
	if s.end == nil {
		s.end = cause
		s.more.Ring()
	}
	if c := s.client; c.subscription == s {
		c.subscription = nil
		if c.refusal == nil {
			// This may pass the credit, by one command for each that Subscribe put in it.
			// It is not the user's, so Flush does not wait for it.
			c.queue.Push((&wire.Command{Op: wire.Unsubscribe}).Encode(), c.callers.newPending())
		}
	}
}

// pump hands events to the user. The floor rises only as they are taken, so a
// slow reader's backlog stays where it is bounded.
func (s *Subscription) pump() {
	c := s.client
	cause := wire.ErrClosed
	defer func() {
		c.mu.Lock()
		s.err, s.buffer = fmt.Errorf("raftonce: the subscription has ended: %w", cause), nil
		s.finish(cause)
		c.mu.Unlock()
		close(s.events)
	}()
	for {
		var (
			out  chan<- []byte
			next []byte
		)
		c.mu.Lock()
		if len(s.buffer) > 0 {
			out, next = s.events, s.buffer[0]
		}
		end := s.end
		c.mu.Unlock()
		if out == nil && end != nil {
			cause = end
			return
		}
		select {
		case out <- next:
			c.mu.Lock()
			queue.Pop(&s.buffer)
			s.floor++
			c.unlockAndSend()
		case <-s.more:
		case <-s.closed:
			return
		case <-c.closed:
			return
		}
	}
}

// eventFloor needs c.mu.
func (c *Client) eventFloor() wire.EventFloor {
	if s := c.subscription; s != nil {
		return wire.EventFloor{Subscription: s.number, Floor: s.floor}
	}
	return wire.EventFloor{}
}

func (v *conversation) receive(m *wire.Events) error {
	c := v.client
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.subscription
	if s == nil || s.number != m.Subscription {
		return nil
	}
	next := s.floor + uint64(len(s.buffer)) + 1
	if m.First > next {
		return fmt.Errorf("event %d came after %d", m.First, next-1)
	}
	if known := next - m.First; known < uint64(len(m.Events)) {
		s.buffer = append(s.buffer, m.Events[known:]...)
		v.progressed.Store(true)
		s.more.Ring()
	}
	if m.Overflowed {
		s.finish(wire.ErrFellBehind)
		c.wakeWriter.Ring()
	}
	return nil
}
