package client

import (
	"context"
	"sync/atomic"
)

// Pending is a command or a query that has been accepted.
type Pending struct {
	client    *Client
	done      chan struct{}
	state     atomic.Uint32
	reply     []byte
	err       error
	abandoned bool // it was settled without an ack
}

// The states of a Pending.
const (
	unwatched = iota
	watched   // a caller waits in Await, and will leave client.waking when it wakes
	settled
)

func (c *Client) newPending() *Pending { return &Pending{client: c, done: make(chan struct{})} }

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
		p.client.woke(1)
	}
	return true
}

func (p *Pending) abandon(err error) {
	p.err, p.abandoned = err, true
	p.client.wakeCallers(p)
}

// wakeCallers settles commands that have their results. The writer then holds
// back until their callers have run, since most will submit again at once: so
// they share one batch and one entry, with no timer.
func (c *Client) wakeCallers(all ...*Pending) {
	c.waking.Add(int64(len(all)) + 1)
	unclaimed := int64(1)
	for _, p := range all {
		if p.state.Swap(settled) != watched {
			unclaimed++
		}
		close(p.done)
	}
	c.woke(unclaimed)
}

func (c *Client) woke(callers int64) {
	if c.waking.Add(-callers) == 0 {
		c.wake.Ring()
	}
}
