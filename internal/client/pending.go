package client

import (
	"context"
	"sync/atomic"
)

// Pending is a command or a query that has been accepted.
type Pending struct {
	callers   *callers
	done      chan struct{}
	state     atomic.Uint32
	reply     []byte
	err       error
	abandoned bool // it was settled without an ack
}

// The states of a Pending.
const (
	unwatched = iota
	watched   // a caller waits in Await, and will tell callers when it has resumed
	settled
)

// Done is closed when the command is settled.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Result may be called once Done is closed.
func (p *Pending) Result() ([]byte, error) { return p.reply, p.err }

// Await reports whether the command was settled before ctx ended.
func (p *Pending) Await(ctx context.Context) bool {
	ended := ctx.Done() // first: a panic for a nil ctx must not leave a caller counted
	counted := p.state.CompareAndSwap(unwatched, watched)
	select {
	case <-p.done:
	case <-ended:
		if counted && p.state.CompareAndSwap(watched, unwatched) || p.state.Load() != settled {
			return false
		}
		<-p.done
	}
	if counted {
		p.callers.resumed(1)
	}
	return true
}

func (p *Pending) abandon(err error) {
	p.err, p.abandoned = err, true
	p.callers.settle(p)
}
