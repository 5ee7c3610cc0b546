package peer

import (
	"errors"
	"io"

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

// Consumer returns the requests that have passed the gate.
func (t *Transport) Consumer() <-chan raft.RPC { return t.requests }

func (t *Transport) relay() {
	for inner := t.NetworkTransport.Consumer(); ; {
		select {
		case rpc := <-inner:
			if err := t.bars(rpc); err != nil {
				rpc.Respond(nil, err)
				continue
			}
			switch req := rpc.Command.(type) {
			case *raft.RequestVoteRequest:
				vouch(t.node.Load(), &req.RPCHeader, req.LastLogIndex)
			case *raft.RequestPreVoteRequest:
				vouch(t.node.Load(), &req.RPCHeader, req.LastLogIndex)
			case *raft.AppendEntriesRequest:
				t.committed.Store(max(t.committed.Load(), req.LeaderCommitIndex))
				if r := t.node.Load(); r != nil {
					skipApplied(req, r.AppliedIndex())
				}
			}
			t.pass(rpc)
		case <-t.streams.ctx.Done():
			return
		}
	}
}

// Committed is the highest index that a leader has called committed. Raft's own
// CommitIndex stops at the end of this node's log, however far behind that is.
func (t *Transport) Committed() uint64 { return t.committed.Load() }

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
	if rpc.Reader != nil {
		_, _ = io.Copy(io.Discard, rpc.Reader) // or it would be read as the next request
	}
	return errOldLeader
}

func (t *Transport) mayVote() error {
	if t.muted.Load() {
		return errNoVote
	}
	return nil
}

func (t *Transport) pass(rpc raft.RPC) {
	select {
	case t.requests <- rpc:
	case <-t.streams.ctx.Done():
	}
}

// Stand makes this node start an election now, with no pre-vote.
func (t *Transport) Stand(self raft.ServerID) {
	if t.mayVote() == nil {
		t.pass(raft.RPC{Command: t.timeoutNow(self), RespChan: make(chan raft.RPCResponse, 1)})
	}
}

// Nominate makes another member start an election now.
func (t *Transport) Nominate(self raft.ServerID, member raft.Server) error {
	return t.TimeoutNow(member.ID, member.Address, t.timeoutNow(self), new(raft.TimeoutNowResponse))
}

func (t *Transport) timeoutNow(self raft.ServerID) *raft.TimeoutNowRequest {
	return &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self), Addr: []byte(t.LocalAddr()),
	}}
}
