package member

import (
	"errors"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

var (
	errNoVote    = errors.New("this node has not been admitted yet, and takes no part in elections")
	errOldLeader = errors.New("this node was admitted in a later term")
)

// gate keeps a newcomer out of elections. It may have the ID of a node that lost its disk, and
// with it the memory of its votes; and while it replays the log, it passes through
// configurations in which that ID votes. It is safe for concurrent use.
type gate struct {
	shut    atomic.Bool
	minTerm atomic.Uint64
}

// set says whether the node may take part in elections, and the term of its
// admission. A leader of an earlier term would count it as the voter it replaced.
func (g *gate) set(votes bool, admitted uint64) {
	g.minTerm.Store(admitted)
	g.shut.Store(!votes)
}

// check returns an error if raft must not see a request.
func (g *gate) check(rpc raft.RPC) error {
	var term uint64
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		term = req.Term
	case *raft.InstallSnapshotRequest:
		term = req.Term
	default:
		return g.mayVote()
	}
	if term >= g.minTerm.Load() {
		return nil
	}
	return errOldLeader
}

func (g *gate) mayVote() error {
	if g.shut.Load() {
		return errNoVote
	}
	return nil
}
