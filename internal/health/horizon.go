package health

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Horizon is how far leaders have said that the log is committed. Raft's own
// CommitIndex stops at the end of this node's log, however far behind that is. It is
// safe for concurrent use.
type Horizon struct {
	mu        sync.Mutex
	committed uint64
	heard     time.Time // zero while committed is only a lower bound
	refuted   bool
}

// AtLeast notes what a heartbeat has said. That does not show whether the log gets through.
func (h *Horizon) AtLeast(committed uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.committed = max(h.committed, committed)
}

// Is notes what a leader has just said, in a request that fits this node's state.
func (h *Horizon) Is(committed uint64) { h.set(committed, time.Now()) }

// Lost notes that a leader sends a snapshot. That says nothing of what follows it, and
// may not be committed itself.
func (h *Horizon) Lost() { h.set(0, time.Time{}) }

func (h *Horizon) set(committed uint64, heard time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.committed, h.heard, h.refuted = max(h.committed, committed), heard, false
}

// Refute notes that the leader's log does not lead up to this node's state.
func (h *Horizon) Refute() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refuted = true
}

// horizons maps a *raft.Raft to the *Horizon of its guard. Attach is given the raft
// alone, and raft does not show its transport.
var horizons sync.Map

// Publish makes h the horizon of r.
func (h *Horizon) Publish(r *raft.Raft) { horizons.Store(r, h) }

// Withdraw undoes Publish.
func (h *Horizon) Withdraw(r *raft.Raft) { horizons.CompareAndDelete(r, h) }

// horizonOf returns what a follower knows of the commit index, and since when.
func horizonOf(r *raft.Raft) (committed uint64, heard time.Time, refuted bool) {
	published, guarded := horizons.Load(r)
	if !guarded {
		return r.CommitIndex(), r.LastContact(), false
	}
	h := published.(*Horizon)
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.committed, h.heard, h.refuted
}
