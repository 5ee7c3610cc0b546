// Package transport has the [Guard], for a program that runs its own
// hashicorp/raft. A node from raftonce.Start has one already.
package transport

import (
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/queue"
)

// Guard is a raft.Transport that stands between hashicorp/raft and another
// one, and closes these holes through which replicas come to differ:
//
//   - The heartbeat fast path lets a deposed leader stamp an entry with its
//     successor's term, and apply it alone. Behind the guard, heartbeats queue
//     with all other requests. They then wait for the follower's disk, so keep
//     LeaderLeaseTimeout well above the slowest fsync. They wait for its Restore
//     too, and for an FSM that is far behind, so add a node as a non-voter first.
//   - A late or repeated InstallSnapshot rolls a follower's state back. The
//     guard answers it, and does not install it.
//   - A snapshot takes a follower back to its members, though the log has later ones. The guard
//     answers that one too.
//   - A follower can commit, and apply, the uncommitted tail of its own log. The
//     guard lets it commit only what the leader's request vouches for.
//   - A leader that has stepped down can send a request with entries of two logs. The guard
//     does not send it, but cannot see into a pipeline: set MaxRPCsInFlight to 1.
//   - After a crash within a vote, raft can vote for a candidate that lacks
//     committed entries. The guard checks the log of each candidate that gets a vote.
//   - A leader that is deposed during Restore keeps a state that never committed.
//     The guard lets no later leader's entries apply on top of it.
//
// It also keeps a sound quorum going:
//
//   - It sends a long request in parts of 1 MiB, so that each gets through a narrow
//     link within the transport's timeout.
//   - It keeps a follower from being sent the same snapshot again and again.
//   - It gives up on a snapshot that stops arriving, for which raft would wait for ever.
//   - It stops the heartbeats of a node that has stepped down while its disk hangs.
//   - It lets a candidate be heard by a voter that has missed its promotion.
//
// And it tells Node.Ready how far the leader has committed.
//
// Give the guard to raft.NewRaft, and then call [Guard.Watch]. It is safe for
// concurrent use.
type Guard struct {
	raft.Transport
	*guarded // the outgoing methods are called on a copy of the Guard
}

// guarded is the state of a Guard.
type guarded struct {
	node     atomic.Pointer[raft.Raft]
	watched  queue.Bell
	requests chan raft.RPC // unbuffered, so that raft has taken whatever was sent
	once     sync.Once
	closed   chan struct{}
	running  sync.WaitGroup

	commit    health.KnownCommit
	taken     taken
	outranked outranked
}

// NewGuard guards inner. Shutting raft down closes the guard, and inner with it.
func NewGuard(inner raft.Transport) *Guard {
	g := &Guard{Transport: inner, guarded: &guarded{watched: queue.NewBell(), requests: make(chan raft.RPC), closed: make(chan struct{})}}
	g.running.Go(func() { (&relay{guarded: g.guarded}).run(inner.Consumer()) })
	return g
}

// Watch names the raft that uses the guard. Call it as soon as NewRaft returns:
// requests wait for it, but only for a second. Until then, snapshots from a leader are
// answered with an error, and votes and Restores are not checked.
func (g *Guard) Watch(r *raft.Raft) {
	g.node.Store(r)
	g.commit.Publish(r)
	g.watched.Ring()
}

// SetHeartbeatHandler does nothing: see hashicorp/raft#695.
func (g *Guard) SetHeartbeatHandler(func(raft.RPC)) {}

// Consumer returns the requests that raft may see.
func (g *Guard) Consumer() <-chan raft.RPC { return g.requests }

// RequestPreVote passes the call on. Without this method, raft would switch
// pre-vote off with only a warning. If the inner transport has no pre-vote, the guard grants
// each itself, so that an election goes ahead as it would without the guard.
func (g *Guard) RequestPreVote(id raft.ServerID, target raft.ServerAddress,
	args *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	inner, ok := g.Transport.(raft.WithPreVote)
	if !ok {
		resp.Term, resp.Granted = args.Term, true
		return nil
	}
	return inner.RequestPreVote(id, target, args, resp)
}

// Close stops the guard, and closes the inner transport if that can be closed.
func (g *Guard) Close() (err error) {
	g.once.Do(func() {
		close(g.closed)
		g.commit.Withdraw(g.node.Load())
		if inner, ok := g.Transport.(raft.WithClose); ok {
			err = inner.Close()
		}
	})
	g.running.Wait()
	return err
}
