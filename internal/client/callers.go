package client

import (
	"sync"
	"sync/atomic"

	"github.com/raftonce/raftonce/internal/queue"
)

// callers counts the goroutines that have been woken with a result, and have not run yet. The
// writer holds back until they have, since most will submit again at once: so they share one
// batch and one entry, with no timer. It is safe for concurrent use.
type callers struct {
	waking atomic.Int64
	writer queue.Bell // rings when that reaches 0
	bells  sync.Pool  // of *queue.Bell, none of them rung
}

func (c *callers) newPending() *Pending { return &Pending{callers: c} }

func (c *callers) borrowBell() *queue.Bell {
	if bell, ok := c.bells.Get().(*queue.Bell); ok {
		return bell
	}
	bell := queue.NewBell()
	return &bell
}

func (c *callers) anyWaking() bool { return c.waking.Load() > 0 }

// settle wakes the callers of commands that have their results.
func (c *callers) settle(all ...*Pending) {
	c.waking.Add(int64(len(all)) + 1) // one more, so that the count stays up until all are settled
	unclaimed := int64(1)
	for _, p := range all {
		if counted := p.settle(); !counted {
			unclaimed++
		}
	}
	c.resumed(unclaimed)
}

func (c *callers) resumed(n int64) {
	if c.waking.Add(-n) == 0 {
		c.writer.Ring()
	}
}
