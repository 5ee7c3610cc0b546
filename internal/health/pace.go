package health

import (
	"cmp"
	"time"
)

// maxDelay is how long after its commit a node that is ready may apply an entry.
const maxDelay = 5 * time.Second

// pace times how long a node takes to apply what has been committed. A count of
// entries would not tell: one can take a microsecond, or a minute.
type pace struct {
	target uint64    // the commit index
	since  time.Time // at this time
	kept   bool      // the target before it was reached in time
}

// keepsUp must be called every second or so.
func (p *pace) keepsUp(applied, commit uint64, now time.Time) bool {
	inTime := now.Sub(p.since) < maxDelay
	if applied < p.target && applied < commit {
		return p.kept && inTime
	}
	p.target, p.since, p.kept = commit, now, inTime || applied >= commit
	return p.kept
}

// trust is for a leader, which has missed nothing: if it has not been timed yet, it keeps up.
func (p *pace) trust(now time.Time) {
	if p.since.IsZero() {
		p.since = now
	}
}

// lose is for a node that does not know the commit index. The next one that it hears of may be
// long past, so it must reach that before it counts as keeping up.
func (p *pace) lose() { *p = pace{} }

// stragglers is how long after a silence a request may still be one that was sent before it.
const stragglers = 100 * time.Millisecond

// contact tells whether what a follower has heard of the commit index is recent.
type contact struct {
	looked  time.Time
	heard   time.Time // the last request, or else the first look
	lost    bool
	resumed time.Time // when the first request came after that
}

// holds must be called every second or so. A longer gap counts as a silence, since nothing is
// known of it: the node has led, or its process has stood still. heard is zero before the
// first request, and while a snapshot is on its way.
func (c *contact) holds(heard, now time.Time, limit time.Duration) bool {
	gap := !c.looked.IsZero() && now.Sub(c.looked) > limit
	c.looked, c.heard = now, cmp.Or(heard, c.heard, now)
	switch {
	case gap || now.Sub(c.heard) > limit:
		c.lost, c.resumed = true, time.Time{}
	case heard.IsZero():
		return false
	case c.lost && c.resumed.IsZero():
		c.resumed = heard
	case c.lost:
		c.lost = heard.Sub(c.resumed) < stragglers
	}
	return !c.lost
}
