package member

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// witnesses is the failover.Peers of a member.
type witnesses struct{ *node }

func (w witnesses) Probe(ctx context.Context, member raft.Server) (term uint64, leads bool, err error) {
	p, err := w.others.profileOf(ctx, string(member.ID), w.Roster.Address(member))
	return p.Term, p.Leader == p.ID && w.Self.sharesRaftWith(p), err
}

func (w witnesses) Canvass(ctx context.Context, member raft.Server, term uint64, own raftapi.Position) (*raftapi.Position, error) {
	a, err := w.others.ask(ctx, string(member.ID), w.Roster.Address(member), request{Op: opWitness, Term: term, Position: own})
	return a.Position, err
}

func (w witnesses) Heard() (uint64, raft.ServerID, time.Time) { return w.network.latest.get() }

func (w witnesses) Stand(term uint64) {
	// A raft that is asking for pre-votes takes no notice of the order, until its election times out.
	// A heartbeat in nobody's name makes it a follower first. If the term has moved on, that does nothing.
	if w.Raft.State() == raft.Candidate {
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, Term: term}
		w.network.pass(raft.RPC{Command: heartbeat, RespChan: make(chan raft.RPCResponse, 1)})
	}
	w.network.Stand(raft.ServerID(w.ID))
}
