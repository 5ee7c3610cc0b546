package peer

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
func (t *Transport) Consumer() <-chan raft.RPC { return t.requests }

// relay never waits for raft, so that this node hears of a new leader whatever its own state.
func (t *Transport) relay() {
	for inner := t.NetworkTransport.Consumer(); ; {
		select {
		case rpc := <-inner:
			if err := t.admit(rpc); err != nil {
				t.running.Go(func() { refuse(rpc, err) })
				continue
			}
			select {
			case t.requests <- rpc:
			default:
				t.running.Go(func() { t.pass(rpc) })
			}
		case <-t.streams.ctx.Done():
			return
		}
	}
}

// admit returns an error if raft must not see a request.
func (t *Transport) admit(rpc raft.RPC) error {
	if err := t.bars(rpc); err != nil {
		return err
	}
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		t.later.note(req.Term, raft.ServerID(req.ID))
	case *raft.RequestPreVoteRequest:
		t.candidates.note(raft.ServerID(req.ID), time.Now(), nil)
	case *raft.RequestVoteRequest:
		t.candidates.note(raft.ServerID(req.ID), time.Now(), nil)
	}
	return nil
}

// AskedForVote returns when a member last asked this node for its vote, or how it would vote.
func (t *Transport) AskedForVote(id raft.ServerID) time.Time { return t.candidates.of(id) }

func (t *Transport) pass(rpc raft.RPC) {
	timeout := time.NewTimer(queueTimeout)
	defer timeout.Stop()
	select {
	case t.requests <- rpc:
	case <-timeout.C:
		refuse(rpc, errBusy)
	case <-t.streams.ctx.Done():
	}
}

func refuse(rpc raft.RPC, why error) {
	if rpc.Reader != nil {
		_, _ = io.Copy(io.Discard, rpc.Reader) // or it would be read as the next request
	}
	rpc.Respond(nil, why)
}
