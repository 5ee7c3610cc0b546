package member

import (
	"sync"
	"time"
)

// maxDelay is how long after its commit a follower that is ready may apply an entry.
const maxDelay = 5 * time.Second

// pace times how long a follower takes to apply what has been committed. A count of
// entries would not tell: one can take a microsecond, or a minute.
type pace struct {
	mu     sync.Mutex
	target uint64    // the commit index
	since  time.Time // at this time
	kept   bool      // the target before it was reached in time
}

// keepsUp must be called every second or so.
func (p *pace) keepsUp(applied, commit uint64, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	inTime := now.Sub(p.since) < maxDelay
	if applied < p.target && applied < commit {
		return p.kept && inTime
	}
	p.target, p.since, p.kept = commit, now, inTime || applied >= commit
	return p.kept
}
