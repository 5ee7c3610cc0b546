package transport

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// After installing a snapshot, raft keeps the entries under it, even a deposed leader's
// that never committed. If those reach the snapshot's end, and the true log were joined on
// to them, no gap would show it. Were this node to lead again, it would send them to others.

// probedTerms bounds the search for the term of one entry. Raft logs each miss.
const probedTerms = 8

// holdsStale reports whether raft's log has an entry of another term where its snapshot
// ends. heartbeat is one that raft has just accepted.
//
// The guard cannot read the log. But raft tells it, by the answer to a request with no
// entries, whether it has an entry of a given term.
func (g *relay) holdsStale(r *raft.Raft, snapshot raftapi.Position, heartbeat raft.AppendEntriesRequest) bool {
	if snapshot == g.sound || r.AppliedIndex() > snapshot.Index {
		return false
	}
	deposed := false
	has := func(index, term uint64) bool {
		probe := heartbeat
		probe.PrevLogEntry, probe.PrevLogTerm = index, term
		answer, _ := g.ask(&probe).Response.(*raft.AppendEntriesResponse)
		deposed = deposed || answer == nil || answer.Term != probe.Term
		return !deposed && answer.Success
	}
	if last := raftapi.LastPosition(r); last.Term != snapshot.Term && !has(snapshot.Index, snapshot.Term) {
		// Raft answers for its last entry from memory, even if that has been deleted.
		index := min(snapshot.Index, last.Index-1)
		for back := range min(last.Term, probedTerms) {
			if has(index, last.Term-back) || deposed {
				return true
			}
		}
	}
	g.sound = snapshot
	return false
}

// reinstall has raft install the snapshot that it has already, and keep no entry under it.
func (g *relay) reinstall(r *raft.Raft, rpc raft.RPC) {
	keep := func(trailing uint64) (before uint64) {
		config := r.ReloadableConfig()
		before, config.TrailingLogs = config.TrailingLogs, trailing
		_ = r.ReloadConfig(config) // it is as valid as it was
		return before
	}
	defer keep(keep(0))
	answer := g.await(rpc)
	rpc.Respond(answer.Response, answer.Error)
}
