package client

import (
	"context"
	"sync/atomic"

	"github.com/raftonce/raftonce/internal/queue"
)

// Pending is a command or a query that has been accepted. Most have one caller that waits, once.
// That one borrows a bell, and only any other needs a channel of the command's own.
type Pending struct {
	callers   *callers
	waiter    atomic.Pointer[queue.Bell]    // nil, the bell of a caller in Await, or settled
	done      atomic.Pointer[chan struct{}] // nil until it is asked for, or the command is settled
	reply     []byte
	err       error
	replayed  bool // its key had run before
	abandoned bool // it was settled without an ack
}

var (
	settled = new(queue.Bell)
	closed  = func() *chan struct{} {
		c := make(chan struct{})
		close(c)
		return &c
	}()
)

// Done is closed when the command is settled.
func (p *Pending) Done() <-chan struct{} {
	if p.done.Load() == nil {
		done := make(chan struct{})
		p.done.CompareAndSwap(nil, &done)
	}
	return *p.done.Load()
}

// Result may be called once Done is closed.
func (p *Pending) Result() ([]byte, error) { return p.reply, p.err }

// Replayed reports whether the command has an ack which says that its key had run before.
func (p *Pending) Replayed() bool { return p.IsDone() && p.replayed }

// Await reports whether the command was settled before ctx ended.
func (p *Pending) Await(ctx context.Context) bool {
	ended := ctx.Done() // first: a panic for a nil ctx must not leave a caller counted
	bell := p.callers.borrowBell()
	defer p.callers.bells.Put(bell)
	if !p.waiter.CompareAndSwap(nil, bell) {
		select {
		case <-p.Done():
			return true
		case <-ended:
			return p.IsDone()
		}
	}
	select {
	case <-*bell:
	case <-ended:
		if p.waiter.CompareAndSwap(bell, nil) {
			return p.IsDone()
		}
		<-*bell
	}
	p.callers.resumed(1)
	return true
}

// IsDone reports whether Done is closed.
func (p *Pending) IsDone() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// settle wakes whoever waits, and reports whether that is a caller who will tell callers when it has resumed.
func (p *Pending) settle() (counted bool) {
	if !p.done.CompareAndSwap(nil, closed) {
		close(*p.done.Load())
	}
	bell := p.waiter.Swap(settled)
	if bell != nil {
		bell.Ring()
	}
	return bell != nil
}

func (p *Pending) abandon(err error) {
	p.err, p.abandoned = err, true
	p.callers.settle(p)
}
