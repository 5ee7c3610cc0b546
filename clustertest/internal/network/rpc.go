package network

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

var errDropped = errors.New("dropped by the test")

// RPC is a raft request on its way out or, if it has a Response, on its way back.
type RPC struct {
	From, To string
	Request  raft.WithRPCHeader
	Response raft.WithRPCHeader

	// Send makes the call, unseen by the rules.
	Send func() (raft.WithRPCHeader, error)
}

// Transport returns inner, with its calls subject to the rules. leads hears the
// term of each request that only a leader sends.
func (h *Host) Transport(inner raft.Transport, leads func(term uint64)) raft.Transport {
	return &ruled{Transport: inner, host: h, leads: leads}
}

type ruled struct {
	raft.Transport
	host  *Host
	leads func(term uint64)
}

// call puts one exchange through the rules. Each copy of a request has a
// response of its own, so an answer never reaches another call.
func call[R any, P interface {
	*R
	raft.WithRPCHeader
}](t *ruled, to raft.ServerID, req raft.WithRPCHeader, resp P, send func(P) error) (err error) {
	defer func() {
		// In a transfer, a raft that is shutting down repeats a call with no pause, which would stop a simulated clock.
		if err != nil {
			time.Sleep(time.Millisecond)
		}
	}()
	h := t.host
	rpc := RPC{From: h.name, To: string(to), Request: req, Send: func() (raft.WithRPCHeader, error) {
		answer := P(new(R))
		return answer, send(answer)
	}}
	fate := h.net.RPCs.judge(rpc)
	if err := t.suffer(fate); err != nil {
		return err
	}
	for range fate.Copies {
		h.net.spawn(func() { _, _ = rpc.Send() })
	}
	if err := send(resp); err != nil {
		return err
	}
	rpc.Response = resp
	return t.suffer(h.net.RPCs.judge(rpc))
}

func (t *ruled) suffer(fate Fate) error {
	if !fate.wait(t.host.ctx) {
		return raft.ErrTransportShutdown
	}
	if fate.Drop {
		return errDropped
	}
	return nil
}

func (t *ruled) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	t.leads(req.Term)
	own := *req // raft reuses its request, and a copy may be sent much later
	own.Entries = slices.Clone(req.Entries)
	return call(t, id, &own, resp, func(r *raft.AppendEntriesResponse) error {
		return t.Transport.AppendEntries(id, to, &own, r)
	})
}

func (t *ruled) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, state io.Reader) error {
	content, err := io.ReadAll(state)
	if err != nil {
		return err
	}
	return call(t, id, req, resp, func(r *raft.InstallSnapshotResponse) error {
		return t.Transport.InstallSnapshot(id, to, req, r, bytes.NewReader(content))
	})
}

func (t *ruled) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return call(t, id, req, resp, func(r *raft.RequestVoteResponse) error {
		return t.Transport.RequestVote(id, to, req, r)
	})
}

func (t *ruled) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return call(t, id, req, resp, func(r *raft.RequestPreVoteResponse) error {
		return t.Transport.(raft.WithPreVote).RequestPreVote(id, to, req, r)
	})
}

func (t *ruled) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return call(t, id, req, resp, func(r *raft.TimeoutNowResponse) error {
		return t.Transport.TimeoutNow(id, to, req, r)
	})
}

// AppendEntriesPipeline declines, because a pipeline would pass the rules by.
func (*ruled) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *ruled) Close() error { return t.Transport.(raft.WithClose).Close() }
