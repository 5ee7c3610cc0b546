package health

import (
	"fmt"
	"time"
)

// Work is a kind of work that can stall. The values are sent to peers.
type Work string

// The kinds of work.
const (
	Writing    Work = "writing"    // to the log, or the term or a vote
	Applying   Work = "applying"   // a command, an offer or a timer
	Reading    Work = "reading"    // the service, for a snapshot, a query or ReadStale
	Committing Work = "committing" // what this node has appended as the leader
)

// causesFirst puts each kind before those that it can hold up.
var causesFirst = [...]Work{Writing, Applying, Reading, Committing}

const (
	// memory is the least time for which a stall is remembered. The most is twice that.
	memory = 5 * time.Minute
	// maxFading bounds how long a stall that has ended takes to fade.
	maxFading = 30 * time.Second
)

// Stall is how long some work has gone with no progress.
type Stall struct {
	Now time.Duration `json:"now_ns,omitempty"`
	// Fading is no less than Now, and runs down again once the work moves.
	Fading time.Duration `json:"fading_ns,omitempty"`
	Worst  time.Duration `json:"worst_ns,omitempty"` // within memory
}

// Stalls has a node's stalls, if it has any.
type Stalls map[Work]Stall

// StuckError is work that has stalled for too long.
type StuckError struct {
	Work Work
	For  time.Duration
}

func (s *StuckError) Error() string {
	return fmt.Sprintf("%s for %v", map[Work]string{
		Writing:    "its disk has not finished a write",
		Applying:   "its service has not returned from Apply",
		Reading:    "its service has been held by a snapshot, a query or ReadStale",
		Committing: "it leads, but has committed nothing",
	}[s.Work], s.For.Round(100*time.Millisecond))
}

// Moving reports whether a node with these stalls is clear of all trouble of s's size.
func (s *StuckError) Moving(other Stalls) bool {
	for _, stall := range other {
		if stall.Now >= s.For/2 {
			return false
		}
	}
	return true
}

// Spares reports whether a node with these stalls would do better as the leader.
//
// A slow command shows on the followers at about the same moment, so one that has only
// just got through it is no better. A slow snapshot, query or network can meet each leader in
// turn. So for those, a node's past counts too, and the lead does not go round and round.
func (s *StuckError) Spares(other Stalls) bool {
	same := other[s.Work].Fading
	if s.Work == Reading || s.Work == Committing {
		same = other[s.Work].Worst
	}
	return s.Moving(other) && same < s.For/2
}

// gauge times the stalls of one kind of work. It counts looks, and not the time
// between them, so that a pause of the whole process is no stall.
type gauge struct {
	last    reading
	now     time.Duration
	fading  time.Duration
	worst   [2]time.Duration // in this span of memory, and in the one before
	spanAge time.Duration
}

func (g *gauge) look(r reading, interval time.Duration) {
	if g.now += interval; !r.active || r != g.last {
		g.now = 0
	}
	g.last, g.fading = r, max(g.now, min(g.fading-interval, maxFading))
	if g.spanAge += interval; g.spanAge >= memory {
		g.spanAge, g.worst = 0, [2]time.Duration{0, g.worst[0]}
	}
	g.worst[0] = max(g.worst[0], g.now)
}

func (g *gauge) stall() Stall {
	return Stall{Now: g.now, Fading: g.fading, Worst: max(g.worst[0], g.worst[1])}
}
