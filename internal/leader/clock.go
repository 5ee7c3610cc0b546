package leader

import (
	"time"

	"github.com/raftonce/raftonce/internal/replica"
)

// clock stamps entries with time, and says when a tick or a timer needs an entry.
type clock struct {
	wall     func() time.Time
	interval time.Duration // between ticks
	stamped  time.Time     // the previous entry, or the start of the leadership
	ticked   time.Time     // zero at first: a leadership ticks at once, or short ones would expire nobody
}

// newClock returns a clock fine enough for things that live for ttl.
func newClock(ttl time.Duration, wall func() time.Time) clock {
	return clock{wall: wall, interval: min(max(ttl/16, time.Millisecond), time.Second), stamped: time.Now()}
}

// stamp returns the times for a new entry. The step is capped: a leader that
// has stalled has not been listening, and must not count that against clients.
func (c *clock) stamp() (wall int64, step time.Duration) {
	now := time.Now()
	step = min(now.Sub(c.stamped), 2*c.interval)
	c.stamped = now
	return c.wall().UnixNano(), step
}

// untilTick is the time to the next tick. With nothing that can expire or fall
// due there is none, and an idle cluster writes nothing.
func (c *clock) untilTick(p replica.Progress) time.Duration {
	if p.Sessions == 0 && p.Keys == 0 && p.Timers == 0 {
		return time.Hour
	}
	return c.interval - time.Since(c.ticked)
}

// untilDue is the time until an entry would deliver something. It goes by the
// log's time as that entry would set it, which may be ahead of our wall clock.
func (c *clock) untilDue(p replica.Progress) time.Duration {
	logTime := max(c.wall().UnixNano(), p.Now+int64(min(time.Since(c.stamped), 2*c.interval)))
	if p.Due <= logTime {
		return 0
	}
	return time.Duration(p.Due - logTime)
}

// rest is how long the committer may sleep if nothing wakes it. An entry in
// flight will, so then deliveries need no alarm.
func (c *clock) rest(p replica.Progress, noneInFlight bool) time.Duration {
	if !noneInFlight {
		return c.untilTick(p)
	}
	return min(c.untilTick(p), c.untilDue(p))
}
