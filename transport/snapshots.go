package transport

import (
	"bytes"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

var (
	errUnwatched      = errors.New("raftonce: cannot judge a snapshot until Guard.Watch has been called")
	errMembersChanged = errors.New("raftonce: the members have changed since that snapshot")
	errRefuted        = errors.New("raftonce: this node's state is from a Restore that never committed, and only a snapshot of a later entry can replace it")
)

// judgeSnapshot answers for raft if the node has all that the snapshot holds. Among the
// requests that the fence waits for may be the first copy of this one.
func (g *relay) judgeSnapshot(rpc raft.RPC, req *raft.InstallSnapshotRequest) {
	heartbeat := raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term, Leader: req.Leader} //nolint:staticcheck // Older senders have no Addr.
	term, err := g.fence(heartbeat)
	r := g.node.Load()
	if err == nil && r == nil {
		err = errUnwatched
	}
	if err == nil && req.Term != term {
		g.pass(rpc) // raft refuses an old term by itself
		return
	}
	if err == nil {
		// Raft's store and log would go on from the Restore, if an earlier snapshot were put over it.
		offered := raftapi.Position{Term: req.LastLogTerm, Index: req.LastLogIndex}
		g.rebase(r, term)
		switch {
		case offered.Contradicts(g.base.snapshot):
			g.base.refutedBy = offered.Index
		case offered.Index > r.AppliedIndex() && g.installs(r, req, heartbeat):
			g.base.term = 0 // so that the next request finds what came of it
			g.commit.Lost()
			g.pass(rpc)
			return
		case offered == g.base.snapshot && g.holdsStale(r, offered, heartbeat):
			g.reinstall(r, rpc)
			return
		case offered.Index > r.AppliedIndex() && raftapi.Mends(req):
			err = errMembersChanged
		}
		if g.base.refutedBy != 0 {
			g.reportRefuted(term, offered.Index)
			err = errRefuted
		}
	}
	rpc.Respond(&raft.InstallSnapshotResponse{Term: term, Success: err == nil}, err)
}

// installs is false if raft's log goes through a snapshot's last entry, and on. Raft would make the snapshot's members its
// latest, and not read the later entries again. Only a mend needs such a snapshot, and the members do not change during one.
func (g *relay) installs(r *raft.Raft, req *raft.InstallSnapshotRequest, heartbeat raft.AppendEntriesRequest) bool {
	if r.LastIndex() <= req.LastLogIndex {
		return true
	}
	if raftapi.Mends(req) && bytes.Equal(raft.EncodeConfiguration(r.GetConfiguration().Configuration()), req.Configuration) {
		return true
	}
	heartbeat.PrevLogEntry, heartbeat.PrevLogTerm = req.LastLogIndex, req.LastLogTerm
	answer, _ := g.ask(&heartbeat).Response.(*raft.AppendEntriesResponse)
	return answer == nil || !answer.Success
}
