package transport

import "sync"

// outranked remembers that a request was answered with a later term than its own.
//
// A leader whose disk hangs cannot step down for that, and its heartbeats would keep the other followers
// from electing anyone. So the guard sends nothing more in that term. It gives raft the later term as
// the answer to each request for a follower, so that it steps down as soon as it can.
type outranked struct {
	mu          sync.Mutex
	ours, later uint64
}

func (o *outranked) note(ours, theirs uint64) {
	if theirs <= ours {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if ours >= o.ours { // or else the answer is late
		o.ours, o.later = ours, theirs
	}
}

// by returns the later term, or 0 if no request of this term has met one.
func (o *outranked) by(term uint64) uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	if term != o.ours {
		return 0
	}
	return o.later
}
