package transport

import "github.com/hashicorp/raft"

// judgeAppend keeps raft from committing entries that the request does not vouch
// for. Raft would commit to the end of its own log, whose tail may be left from
// an earlier leader.
func (g *Guard) judgeAppend(rpc raft.RPC, req *raft.AppendEntriesRequest) {
	vouched := lastIndex(req)
	if r := g.node.Load(); r != nil {
		vouched = max(vouched, r.AppliedIndex())
	}
	if req.LeaderCommitIndex > vouched {
		own := *req // an in-memory transport hands over the sender's very request
		own.LeaderCommitIndex = vouched
		rpc.Command = &own
	}
	g.pass(rpc)
}

// lastIndex is how far a follower's log equals the leader's once it has taken req.
func lastIndex(req *raft.AppendEntriesRequest) uint64 {
	if n := len(req.Entries); n > 0 {
		return req.Entries[n-1].Index
	}
	return req.PrevLogEntry
}
