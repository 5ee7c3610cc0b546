package leader

import (
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
)

// longestRest bounds the time between ticks while there are keys, and so how late one expires.
const longestRest = time.Minute

// clock stamps entries with time, and says when a tick or a timer needs an entry. It is safe
// for concurrent use.
type clock struct {
	wall     func() time.Time
	interval time.Duration // between ticks
	rest     time.Duration // between ticks, while nothing happens and only keys can expire

	mu      sync.Mutex
	stamped time.Time // the previous entry, or the start of the leadership
	ticked  time.Time // zero at first: a leadership ticks at once, or short ones would expire nobody
	resting bool      // the previous entry has begun a rest
}

// newClock returns a clock fine enough for sessions and keys that live so long.
func newClock(sessionTTL, keyRetention time.Duration, wall func() time.Time) *clock {
	interval := min(max(min(sessionTTL, keyRetention)/16, time.Millisecond), time.Second)
	return &clock{wall: wall, interval: interval, rest: min(max(keyRetention/16, interval), longestRest), stamped: time.Now()}
}

// maxStep caps a step: a leader that has stalled has not been listening, and must not
// count that against clients. A rest has no client to count it against.
func (c *clock) maxStep() time.Duration {
	if c.resting {
		return 2 * c.rest
	}
	return 2 * c.interval
}

// stamp returns the times for a new entry, which may begin a rest.
func (c *clock) stamp(beginsRest bool) (wall int64, step time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	step = min(now.Sub(c.stamped), c.maxStep())
	c.stamped, c.resting = now, beginsRest
	return c.wall().UnixNano(), step
}

func (c *clock) noteTick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ticked = time.Now()
}

// mayRest reports whether nothing but keys depends on ticks.
func mayRest(p replica.Progress) bool { return p.Sessions == 0 && p.Timers == 0 }

// untilTick is the time to the next tick. With nothing that can expire or fall
// due there is none, and an idle cluster writes nothing.
func (c *clock) untilTick(p replica.Progress) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case mayRest(p) && p.Keys == 0:
		return time.Hour
	case mayRest(p) && c.resting:
		return c.rest - time.Since(c.ticked)
	}
	return c.interval - time.Since(c.ticked)
}

// untilDue is the time until an entry would deliver something. It goes by the
// log's time as that entry would set it, which may be ahead of our wall clock.
func (c *clock) untilDue(p replica.Progress) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	logTime := max(c.wall().UnixNano(), p.Now+int64(min(time.Since(c.stamped), c.maxStep())))
	if p.Due <= logTime {
		return 0
	}
	return time.Duration(p.Due - logTime)
}

// untilAlarm is how long the committer may sleep if nothing wakes it. An entry in
// flight will, so then deliveries need no alarm.
func (c *clock) untilAlarm(p replica.Progress, noneInFlight bool) time.Duration {
	if !noneInFlight {
		return c.untilTick(p)
	}
	return min(c.untilTick(p), c.untilDue(p))
}
