package peer

import (
	"errors"

	"github.com/hashicorp/raft"
)

var (
	errNoVote    = errors.New("this node has not been admitted yet, and takes no part in elections")
	errOldLeader = errors.New("this node was admitted in a later term")
)

// A newcomer may have the ID of a node that lost its disk, and with it the memory
// of its votes. While it replays the log, it passes through configurations in
// which that ID votes. The gate keeps it out of elections until it is past them.

// SetGate says whether the node may take part in elections, and the term of its
// admission. A leader of an earlier term would count it as the voter it replaced.
func (t *Transport) SetGate(votes bool, admitted uint64) {
	t.minTerm.Store(admitted)
	t.muted.Store(!votes)
}

func (t *Transport) bars(rpc raft.RPC) error {
	var term uint64
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		term = req.Term
	case *raft.InstallSnapshotRequest:
		term = req.Term
	default:
		return t.mayVote()
	}
	if term >= t.minTerm.Load() {
		return nil
	}
	return errOldLeader
}

func (t *Transport) mayVote() error {
	if t.muted.Load() {
		return errNoVote
	}
	return nil
}
