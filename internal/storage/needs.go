package storage

import (
	"cmp"
	"math"
	"slices"
	"sync"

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
	mu       sync.Mutex
	raft     *raft.Raft
	budget   int64
	term     uint64
	all      map[raft.Server]need
	reserved map[*need]bool // for snapshots whose follower is not known yet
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
	n.all, n.reserved = nil, nil
}

// reserve holds the log back from an index until release is called. settle tells of the snapshot, once it is written.
func (n *Needs) reserve(from uint64) (settle func(index uint64, size int64), release func()) {
	one := &need{from, math.MaxInt64 / holdBudgets}
	locked := func(f func()) {
		n.mu.Lock()
		defer n.mu.Unlock()
		f()
	}
	locked(func() {
		if n.reserved == nil {
			n.reserved = map[*need]bool{}
		}
		n.reserved[one] = true
	})
	settle = func(index uint64, size int64) { locked(func() { *one = need{index, size} }) }
	return settle, func() { locked(func() { delete(n.reserved, one) }) }
}

// hold asks that the log be kept from an index, if that takes no more than maxBytes.
type hold struct {
	from     uint64
	maxBytes int64
}

// holds returns one for each need, the lowest first.
func (n *Needs) holds() (all []hold) {
	n.mu.Lock()
	defer n.mu.Unlock()
	add := func(one need) { all = append(all, hold{one.has, holdBudgets * max(n.budget, one.size)}) }
	for one := range n.reserved {
		add(*one)
	}
	for to, one := range n.all {
		if raftapi.Replicates(n.raft, to, n.term) {
			add(one)
		}
	}
	slices.SortFunc(all, func(a, b hold) int { return cmp.Compare(a.from, b.from) })
	return all
}
