package transport

import (
	"bytes"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// judgeVote withholds a vote from a candidate whose log is behind this node's.
//
// Raft stores a vote in two writes, the term first. After a crash between them it
// believes that it has voted, in that term, for the candidate of an earlier one, and
// it repeats a vote without looking at the log: see hashicorp/raft#661. The vote that
// was torn was never sent, so this one is sound if it passes that test.
func (g *relay) judgeVote(rpc raft.RPC, req *raft.RequestVoteRequest) {
	own, theirs := *req, raftapi.Position{Term: req.LastLogTerm, Index: req.LastLogIndex}
	own.ID = g.knownAs(req.ID, theirs)
	answer := g.ask(&own)
	if vote, ok := answer.Response.(*raft.RequestVoteResponse); ok && vote.Granted {
		r := g.node.Load()
		vote.Granted = r == nil || theirs.Compare(raftapi.LastPosition(r)) >= 0
	}
	rpc.Respond(answer.Response, answer.Error)
}

func (g *relay) judgePreVote(rpc raft.RPC, req *raft.RequestPreVoteRequest) {
	own := *req
	own.ID = g.knownAs(req.ID, raftapi.Position{Term: req.LastLogTerm, Index: req.LastLogIndex})
	rpc.Command = &own
	g.pass(rpc)
}

// knownAs returns the ID under which raft is to hear a candidate whose log ends at last.
//
// Raft refuses a candidate that has no vote in this node's own configuration. If this node
// has only missed the promotion, nobody can win, though a quorum is up. Safety needs no such
// rule, and raft uses the ID for nothing else: it remembers a vote by Addr. So the request
// borrows the ID of a known voter.
//
// A candidate whose log is not ahead cannot know of a later configuration. It has been
// removed, and raft's refusal stands.
func (g *relay) knownAs(id []byte, last raftapi.Position) []byte {
	r := g.node.Load()
	if r == nil || last.Compare(raftapi.LastPosition(r)) <= 0 {
		return id
	}
	known := id
	for _, s := range r.GetConfiguration().Configuration().Servers {
		if s.Suffrage == raft.Voter {
			if known = []byte(s.ID); bytes.Equal(known, id) {
				break
			}
		}
	}
	return known
}
