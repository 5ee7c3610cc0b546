package storage

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// holdBudgets bounds the log that is held back for a follower, in budgets of the compactor, or
// in sizes of its snapshot if that is more.
const holdBudgets = 8

// Needs tells a leader's log what not to cut: a follower that is sent a snapshot needs all that
// follows it, or it would be sent one after another. The transport keeps it up to date. It is
// safe for concurrent use.
type Needs struct {
	mu     sync.Mutex
	raft   *raft.Raft
	budget int64
	term   uint64
	all    map[raft.Server]need

	// A snapshot that is being taken for a follower, who is not known yet, is from this index or a later one.
	expected      uint64
	expectedUntil time.Time
}

// need lasts from when a follower is sent a snapshot until it has caught up.
type need struct {
	has  uint64 // its last entry
	size int64  // of the snapshot
}

// Watch names the raft, and how far its log grows between snapshots. Until then, nothing is held back.
func (n *Needs) Watch(r *raft.Raft, budget int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.raft, n.budget = r, int64(budget)
}

// Sending notes that a follower is about to be sent a snapshot.
func (n *Needs) Sending(to raft.Server, req *raft.InstallSnapshotRequest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if req.Term > n.term || n.all == nil {
		n.term, n.all = req.Term, map[raft.Server]need{}
	}
	if req.Term == n.term {
		n.all[to] = need{req.LastLogIndex, req.Size}
	}
}

// Took notes that a follower has stored entries.
func (n *Needs) Took(to raft.Server, req *raft.AppendEntriesRequest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch one, known := n.all[to]; {
	case !known || req.Term != n.term:
	case raftapi.Through(req).Index >= req.LeaderCommitIndex:
		delete(n.all, to)
	default:
		n.all[to] = need{raftapi.Through(req).Index, one.size}
	}
}

// Forget is for a follower that is down.
func (n *Needs) Forget(to raft.Server) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.all, to)
}

// ForgetAll holds nothing back until the next snapshot is sent.
func (n *Needs) ForgetAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.all, n.expected = nil, 0
}

func (n *Needs) expect(from uint64, within time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.expected, n.expectedUntil = from, time.Now().Add(within)
}

// lowest says from which index the log should be kept, or 0, and at most how many bytes of it.
func (n *Needs) lowest() (from uint64, maxBytes int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Now().Before(n.expectedUntil) && n.expected != 0 {
		from, maxBytes = n.expected, math.MaxInt64
	}
	for to, one := range n.all {
		if (from == 0 || one.has < from) && raftapi.Replicates(n.raft, to, n.term) {
			from, maxBytes = one.has, max(maxBytes, holdBudgets*max(n.budget, one.size))
		}
	}
	return from, maxBytes
}
