package transport

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/position"
)

// judgeVote withholds a vote from a candidate whose log is behind this node's.
//
// Raft stores a vote in two writes, the term first. After a crash between them it
// believes that it has voted, in that term, for the candidate of an earlier one, and
// it repeats a vote without looking at the log: see hashicorp/raft#661. The vote that
// was torn was never sent, so this one is sound if it passes that test.
func (g *Guard) judgeVote(rpc raft.RPC, req *raft.RequestVoteRequest) {
	answer := g.ask(req)
	if vote, ok := answer.Response.(*raft.RequestVoteResponse); ok && vote.Granted {
		theirs := position.Position{Term: req.LastLogTerm, Index: req.LastLogIndex}
		r := g.node.Load()
		vote.Granted = r == nil || theirs.Compare(position.Last(r)) >= 0
	}
	rpc.Respond(answer.Response, answer.Error)
}
