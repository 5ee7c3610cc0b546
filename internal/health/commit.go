package health

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// KnownCommit is how far leaders have said that the log is committed. Raft's own
// CommitIndex stops at the end of this node's log, however far behind that is. It is
// safe for concurrent use.
type KnownCommit struct {
	mu        sync.Mutex
	committed uint64
	heard     time.Time // zero while committed is only a lower bound
	refuted   bool
}

// AtLeast notes what a heartbeat has said. That does not show whether the log gets through.
func (k *KnownCommit) AtLeast(committed uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.committed = max(k.committed, committed)
}

// Is notes what a leader has just said, in a request that fits this node's state.
func (k *KnownCommit) Is(committed uint64) { k.set(committed, time.Now()) }

// Lost notes that a leader sends a snapshot. That says nothing of what follows it, and
// may not be committed itself.
func (k *KnownCommit) Lost() { k.set(0, time.Time{}) }

func (k *KnownCommit) set(committed uint64, heard time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.committed, k.heard, k.refuted = max(k.committed, committed), heard, false
}

// Refute notes that the leader's log does not lead up to this node's state.
func (k *KnownCommit) Refute() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.refuted = true
}

// knownCommits maps a *raft.Raft to the *KnownCommit of its guard. Attach is given the raft
// alone, and raft does not show its transport.
var knownCommits sync.Map

// Publish makes k what r knows.
func (k *KnownCommit) Publish(r *raft.Raft) { knownCommits.Store(r, k) }

// Withdraw undoes Publish.
func (k *KnownCommit) Withdraw(r *raft.Raft) { knownCommits.CompareAndDelete(r, k) }

// knownCommitOf returns what a follower knows of the commit index, and since when.
func knownCommitOf(r *raft.Raft) (committed uint64, heard time.Time, refuted bool) {
	published, guarded := knownCommits.Load(r)
	if !guarded {
		return r.CommitIndex(), r.LastContact(), false
	}
	k := published.(*KnownCommit)
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.committed, k.heard, k.refuted
}
