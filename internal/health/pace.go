package health

import (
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
	inTime := !p.late(now)
	if applied < p.target && applied < commit {
		return p.kept && inTime
	}
	p.target, p.since, p.kept = commit, now, inTime || applied >= commit
	return p.kept
}

// late reports whether the target has been out of reach for too long.
func (p *pace) late(now time.Time) bool { return now.Sub(p.since) >= maxDelay }
