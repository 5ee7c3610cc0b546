package transport

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// base is raft's snapshot, as it was when the first request of a term came. Any later
// one is of what that term's leader has sent.
type base struct {
	term     uint64
	snapshot raftapi.Position
	// refutedBy, if not 0, is an index by which that leader's log has left the snapshot out.
	// Until that is committed, this node may yet be elected, and commit its own.
	refutedBy uint64
}

func (g *relay) judgeAppend(rpc raft.RPC, req *raft.AppendEntriesRequest) {
	r, through := g.node.Load(), raftapi.Through(req)
	heartbeat := through == raftapi.Position{}
	own := *req // an in-memory transport hands over the sender's very request
	defer g.reportRefuted(req.Term, req.LeaderCommitIndex)
	if r != nil && !heartbeat {
		if refuted, err := g.refutes(r, req); refuted || err != nil {
			if refuted && req.LeaderCommitIndex < g.base.refutedBy {
				err = errRefuted // so that the leader asks again: a snapshot would not say when that entry commits
			}
			// As if the log were empty, so that the leader sends a snapshot when it can.
			rpc.Respond(&raft.AppendEntriesResponse{Term: r.CurrentTerm()}, err)
			return
		}
		if req.LeaderCommitIndex > 0 && req.Term >= r.CurrentTerm() {
			g.commit.Is(req.LeaderCommitIndex)
		}
		g.skipCovered(r, &own)
		through.Index = max(through.Index, r.AppliedIndex())
	}
	g.commit.AtLeast(req.LeaderCommitIndex)
	// Raft would commit to the end of its own log, whose tail may be an earlier leader's.
	own.LeaderCommitIndex = min(req.LeaderCommitIndex, through.Index)
	rpc.Command = &own
	g.pass(rpc)
}

// skipCovered spares raft from looking up entries that its snapshot has replaced. It would
// find none or stale ones, refuse the request, and be sent that snapshot again and again: see
// hashicorp/raft#697. One lost answer is enough for that, if it is the first after a snapshot.
//
// A snapshot holds committed entries, which every leader that raft will listen to has too;
// unless it is from a Restore, which refutes has looked for.
func (g *relay) skipCovered(r *raft.Raft, req *raft.AppendEntriesRequest) {
	// Nearly every request goes on from the end of the log, and the snapshot's place is dear to read.
	if req.PrevLogEntry >= r.LastIndex() && req.PrevLogEntry > g.base.snapshot.Index {
		return
	}
	snapshot := raftapi.SnapshotPosition(r)
	if req.PrevLogEntry > snapshot.Index || snapshot.ContradictedBy(req) || g.holdsStale(r, snapshot, heartbeatOf(req)) {
		return
	}
	req.PrevLogEntry = 0
	for len(req.Entries) > 0 && req.Entries[0].Index <= snapshot.Index {
		req.Entries = req.Entries[1:]
	}
}

// refutes reports whether the leader's log shows that this node's snapshot never
// committed. Raft's Restore puts its snapshot in place before any other node has it.
func (g *relay) refutes(r *raft.Raft, req *raft.AppendEntriesRequest) (bool, error) {
	if req.Term != g.base.term {
		term, err := g.fence(heartbeatOf(req))
		if err != nil || term != req.Term {
			return false, err // a deposed leader's log proves nothing, and raft refuses it
		}
		g.rebase(r, term)
	}
	if g.base.refutedBy == 0 && g.base.snapshot.ContradictedBy(req) {
		g.base.refutedBy = raftapi.Through(req).Index
	}
	return g.base.refutedBy != 0, nil
}

// rebase must follow a fence.
func (g *relay) rebase(r *raft.Raft, term uint64) {
	if snapshot := raftapi.SnapshotPosition(r); term != g.base.term || snapshot != g.base.snapshot {
		g.base = base{term: term, snapshot: snapshot}
	}
}

func (g *relay) reportRefuted(term, committed uint64) {
	if term == g.base.term && g.base.refutedBy != 0 && committed >= g.base.refutedBy && term == g.node.Load().CurrentTerm() {
		g.commit.Refute()
	}
}

// heartbeatOf returns a heartbeat from the sender of req.
func heartbeatOf(req *raft.AppendEntriesRequest) raft.AppendEntriesRequest {
	return raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term, Leader: req.Leader} //nolint:staticcheck // Older senders have no Addr.
}
