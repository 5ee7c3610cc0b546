package member

import (
	"context"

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

func (w witnesses) Stand() { w.network.Stand(raft.ServerID(w.ID)) }
