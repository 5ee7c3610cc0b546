package member

import (
	"context"
	"errors"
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
	w.network.standing.Store(&standing{term: term + 1, until: time.Now().Add(w.round() / 2)})
	// A raft that is asking for pre-votes takes no notice of the order, until its election times out.
	// So it is made a follower first, which fails if a request that was under way has ended the term.
	if w.network.follow(term) {
		w.network.Stand(raft.ServerID(w.ID))
	} else {
		w.network.standing.Store(nil)
	}
}

// standing is an election that this node has begun in place of a leader that is gone.
type standing struct {
	term  uint64
	until time.Time
}

var errStanding = errors.New("this node stands in that term itself")

// check refuses a rival's pre-vote, which raft would grant; each would then vote for itself. It does so
// only for a while, since the rival may be the one node that can win.
func (s *standing) check(rival *raft.RequestPreVoteRequest) error {
	if s != nil && rival.Term == s.term && time.Now().Before(s.until) {
		return errStanding
	}
	return nil
}
