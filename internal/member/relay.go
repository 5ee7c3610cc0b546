package member

import (
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"
)

// queueTimeout bounds a request's wait for a raft that is busy. Each holds its entries and
// its connection meanwhile, so without it those whose senders have given up would pile up.
const queueTimeout = 5 * time.Second

var errBusy = errors.New("this node is busy with its disk or its service")

// Consumer returns the requests that have passed the gate.
func (n *network) Consumer() <-chan raft.RPC { return n.requests }

// relay never waits for raft, so that this node hears of a new leader whatever its own state.
func (n *network) relay() {
	for inner := n.NetworkTransport.Consumer(); ; {
		select {
		case rpc := <-inner:
			if err := n.admit(rpc); err != nil {
				n.running.Go(func() { refuse(rpc, err) })
				continue
			}
			select {
			case n.requests <- rpc:
			default:
				n.running.Go(func() { n.pass(rpc) })
			}
		case <-n.streams.ctx.Done():
			return
		}
	}
}

// admit returns an error if raft must not see a request.
func (n *network) admit(rpc raft.RPC) error {
	if err := n.gate.check(rpc); err != nil {
		return err
	}
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		n.latest.note(req.Term, raft.ServerID(req.ID))
	case *raft.RequestPreVoteRequest:
		n.candidates.note(raft.ServerID(req.ID), time.Now(), nil)
		return n.standing.Load().check(req)
	case *raft.RequestVoteRequest:
		n.candidates.note(raft.ServerID(req.ID), time.Now(), nil)
	}
	return nil
}

// AskedForVote returns when a member last asked this node for its vote, or how it would vote.
func (n *network) AskedForVote(id raft.ServerID) time.Time { return n.candidates.of(id) }

func (n *network) pass(rpc raft.RPC) {
	timeout := time.NewTimer(queueTimeout)
	defer timeout.Stop()
	select {
	case n.requests <- rpc:
	case <-timeout.C:
		refuse(rpc, errBusy)
	case <-n.streams.ctx.Done():
	}
}

func refuse(rpc raft.RPC, why error) {
	if rpc.Reader != nil {
		_, _ = io.Copy(io.Discard, rpc.Reader) // or it would be read as the next request
	}
	rpc.Respond(nil, why)
}
