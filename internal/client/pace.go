package client

import (
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// minPause and maxPause bound the backoff after a node has failed an attempt.
	minPause = time.Millisecond
	maxPause = time.Second

	// A slow handshake is the sign of a crowd, so the pause after one is busyFactor
	// times as long as it took, up to maxBusyPause. That keeps a node's queue short
	// however large the crowd is, and costs a lone client next to nothing.
	busyFactor   = 4
	maxBusyPause = 5 * time.Second

	// minOverdue and maxOverdue bound how long an attempt has its node to itself.
	minOverdue = 100 * time.Millisecond
	maxOverdue = 5 * time.Second

	// mainTimeout is the least that a main attempt is given.
	mainTimeout = time.Minute
)

// pace decides when a search may ask one node. It is pure.
//
// A node has one attempt at a time, the main one, which may last long: a leader's
// answer waits behind entries that take as long as the service does. But a
// connection that has lost its packets looks the same. So once the main attempt
// is overdue, one spare attempt at a time runs beside it.
type pace struct {
	backoff      backoff
	maxBusyPause time.Duration
	overdue      time.Duration // doubles with each spare attempt, up to maxOverdue
	maxOverdue   time.Duration

	main, spare bool      // which attempts are under way
	due         time.Time // no attempt starts before this
}

// newPace returns the pace of a node that has not been asked. welcome is nil if there
// is no session yet.
func newPace(welcome *wire.Welcome) pace {
	if welcome == nil {
		return pace{backoff: backoff{least: minPause, most: maxPause}, maxBusyPause: maxBusyPause, overdue: maxOverdue, maxOverdue: maxOverdue}
	}
	// Once a leader is back, the session must be renewed well within its TTL.
	longest := min(max(welcome.TTL/3, minOverdue), maxOverdue)
	return pace{
		backoff:      backoff{least: minPause, most: min(max(welcome.TTL/10, minPause), maxPause)},
		maxBusyPause: min(welcome.TTL/6, maxBusyPause),
		overdue:      min(max(5*welcome.Patience, minOverdue), longest),
		maxOverdue:   longest,
	}
}

// begin notes the start of an attempt, and returns its kind and its timeout. It
// must not be called while there is a spare attempt.
func (p *pace) begin(now, searchStart time.Time) (spare bool, timeout time.Duration) {
	if p.main {
		p.spare, p.overdue = true, min(2*p.overdue, p.maxOverdue)
		return true, p.overdue
	}
	p.main, p.due = true, now.Add(p.overdue+jitter(p.overdue/4))
	return false, max(mainTimeout, now.Sub(searchStart))
}

// fail notes the end of an attempt. handshake is how long the node took over its first part.
func (p *pace) fail(now time.Time, spare bool, handshake time.Duration) {
	if spare {
		p.spare = false
	} else {
		p.main = false
	}
	p.due = now.Add(max(p.backoff.next(), jitter(min(busyFactor*handshake, p.maxBusyPause))))
}

// hurry cuts the pause short, but lets no attempt start beside another.
func (p *pace) hurry() {
	if !p.main {
		p.due = time.Time{}
		p.backoff.reset()
	}
}
