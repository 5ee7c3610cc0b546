package member

import (
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// A follower that has failed is probed after a pause that grows between these.
const (
	minProbePause = 50 * time.Millisecond
	maxProbePause = 250 * time.Millisecond
)

// AppendEntries sends a member entries, or a heartbeat.
func (n *network) AppendEntries(id raft.ServerID, addr raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	c := newCall(id, addr, kindAppendEntries, n.withheld.from(id, req), resp)
	if raftapi.IsHeartbeat(req) {
		// The commit index tells a follower how far behind it is while a long request is on its way.
		// It commits nothing by it, in this release or the first: the request vouches for no entry.
		own := *req
		if r := n.node.Load(); r != nil {
			if index := r.CommitIndex(); r.CurrentTerm() == req.Term { // in this order: a later term's is of another log
				own.LeaderCommitIndex = index
			}
		}
		c.request = &own
		return n.callAsLeader(c, req.Term) // it fails at once, so raft knows who is down
	}
	writes := n.unsynced()
	if err := n.replicate(c, req.Term); err != nil || !resp.Success || len(req.Entries) == 0 {
		return err
	}
	// Raft has counted this node's own copy already. With this follower's, it may commit the entries.
	if err := writes.Await(n.streams.ctx); err != nil {
		return err
	}
	n.Sending.Beat()
	n.needs.Took(c.to, req)
	return nil
}

// leadsOtherVoters reports whether this node leads, and can commit nothing without a follower's
// success. AppendEntries holds each of those back until this node's own log is on disk.
func (n *network) leadsOtherVoters() bool {
	r := n.node.Load()
	if r == nil || r.State() != raft.Leader {
		return false
	}
	voters := 0
	for _, member := range r.GetConfiguration().Configuration().Servers {
		if member.Suffrage == raft.Voter {
			voters++
		}
	}
	return voters > 1
}

// callAsLeader makes a call of the leader of a term, unless this node knows that term to be over before raft
// does. A follower that hears from a leader votes for nobody else. Once raft knows, the guard sees to that.
func (n *network) callAsLeader(c *call, term uint64) error {
	if latest, _, _ := n.latest.get(); latest > term && raftapi.Replicates(n.node.Load(), c.to, term) {
		return raft.ErrNotLeader
	}
	if err := n.pool.do(c); err != nil {
		return err
	}
	var theirs uint64
	switch answer := c.response.(type) {
	case *raft.AppendEntriesResponse:
		theirs = answer.Term
	case *raft.InstallSnapshotResponse:
		theirs = answer.Term
	}
	if theirs > term {
		n.latest.note(theirs, "")
	}
	return nil
}

// InstallSnapshot sends a member a snapshot. It may close content.
func (n *network) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, content io.Reader) error {
	c := newCall(id, addr, kindInstallSnapshot, req, resp)
	// The answer follows the member's Restore, which gets as long as raft would give it.
	c.content, c.leeway = content, rpcTimeout*time.Duration(min(req.Size/raft.DefaultTimeoutScale, 1<<20))
	n.needs.Sending(c.to, req)
	if n.withheld.is(id) {
		return n.callAsLeader(c, req.Term) // a mend must hear of a failure at once
	}
	return n.replicate(c, req.Term)
}

// replicate makes a call that carries the log. It reports a failure only once the
// follower answers again: with each one raft backs off further, to 10 seconds, and would
// leave a follower that has returned behind for that long. Nor is one that is stuck sent
// the same entries again and again.
func (n *network) replicate(c *call, term uint64) error {
	start := time.Now()
	err := n.callFollower(c, term)
	timed := err == nil || errors.Is(err, errSilent)
	if err != nil {
		if closer, ok := c.content.(io.Closer); ok {
			_ = closer.Close() // or the wait would keep a snapshot on disk that has been replaced
		}
		timed = n.awaitAnswer(c, term) && timed
	}
	// A request with nothing in it says little of the next one.
	if req, appends := c.request.(*raft.AppendEntriesRequest); timed && (!appends || len(req.Entries) > 0) {
		n.followers.update(c.to, term, func(f *follower) {
			if f.patience = min(2*time.Since(start), maxPatience); f.patience <= rpcTimeout {
				f.patience = 0
			}
		})
	}
	return err
}

// callFollower is callAsLeader with the patience that this follower needs. It beats Sending as the call gets further than those before it.
func (n *network) callFollower(c *call, term uint64) error {
	known := n.followers.update(c.to, term, func(*follower) {})
	farthest := known.wasted
	c.patience, c.moved = max(c.patience, known.patience), func(strides int) {
		if strides > farthest {
			farthest = strides
			n.Sending.Beat()
		}
	}
	err := n.callAsLeader(c, term)
	if err == nil {
		farthest = 0
	}
	if farthest != known.wasted {
		n.followers.update(c.to, term, func(f *follower) { f.wasted = farthest })
	}
	return err
}

// awaitAnswer sends heartbeats until one is answered, or the member is no follower of
// ours any more. It reports whether the member could be reached all the while.
func (n *network) awaitAnswer(failed *call, term uint64) (reachable bool) {
	probe, answer := &raft.AppendEntriesRequest{RPCHeader: failed.request.GetRPCHeader(), Term: term}, new(raft.AppendEntriesResponse)
	reachable = true
	for start := time.Now(); raftapi.Replicates(n.node.Load(), failed.to, term) && !n.failFast.Load(); {
		err := n.callAsLeader(newCall(failed.to.ID, failed.to.Address, kindAppendEntries, probe, answer), term)
		if err == nil {
			return reachable
		}
		if errors.Is(err, errUnreachable) && reachable {
			reachable = false
			n.followers.update(failed.to, term, func(f *follower) { f.patience = 0 })
			n.needs.Forget(failed.to)
		}
		pause := min(max(time.Since(start)/8, minProbePause), maxProbePause)
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-n.streams.ctx.Done():
			return false
		}
	}
	return false
}

// FailFast has failures reported at once, until it is undone. A transfer of the leadership
// to a follower that is down cannot end while raft waits for one.
func (n *network) FailFast() (undo func()) {
	n.failFast.Store(true)
	return func() { n.failFast.Store(false) }
}
