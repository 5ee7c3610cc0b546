package queue

import "time"

// Bell is received from by one goroutine. Rings that it has not heard yet count as one.
type Bell chan struct{}

// NewBell returns a bell that has not been rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never waits.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Tick fires at the next multiple of interval. Regular looks use it in place of time.After, so that
// all those of a process, which may run many nodes, share one wake-up. That is most of what they cost.
func Tick(interval time.Duration) <-chan time.Time {
	return time.After(interval - time.Duration(time.Now().UnixNano())%interval)
}
