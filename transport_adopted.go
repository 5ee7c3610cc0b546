package raftonce

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/transport"
)

// adoptedTransport is a program's transport behind the guard, with the fixes that need its stores too.
type adoptedTransport struct {
	*transport.Guard
	given   raft.Transport
	needs   *storage.Needs
	isCut   atomic.Bool
	closing sync.Once
}

func newAdoptedTransport(given raft.Transport, needs *storage.Needs) *adoptedTransport {
	// The guard is not to close it: a program keeps its transport if NewRaft fails.
	var open raft.Transport = struct{ raft.Transport }{given}
	if preVote, ok := given.(raft.WithPreVote); ok {
		open = struct {
			raft.Transport
			raft.WithPreVote
		}{given, preVote}
	}
	return &adoptedTransport{Guard: transport.NewGuard(open), given: given, needs: needs}
}

// cut keeps raft from hearing any request, and from asking for votes or sending its log.
func (t *adoptedTransport) cut() {
	t.isCut.Store(true)
	_ = t.Guard.Close() // which closes nothing that could fail
}

func (t *adoptedTransport) Close() (err error) {
	t.cut()
	if closer, ok := t.given.(raft.WithClose); ok {
		t.closing.Do(func() { err = closer.Close() })
	}
	return err
}

// AppendEntriesPipeline refuses, since raft's pipeline can block for good, and would go past the guard.
func (*adoptedTransport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *adoptedTransport) RequestVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if t.isCut.Load() {
		return raft.ErrTransportShutdown
	}
	return t.Guard.RequestVote(id, addr, req, resp)
}

func (t *adoptedTransport) AppendEntries(id raft.ServerID, addr raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if t.isCut.Load() {
		return raft.ErrTransportShutdown
	}
	to, err := raft.Server{ID: id, Address: addr}, t.Guard.AppendEntries(id, addr, req, resp)
	switch {
	case len(req.Entries) == 0: // a follower that restores answers no heartbeat
	case err != nil:
		t.needs.Forget(to)
	case resp.Success:
		t.needs.Took(to, req)
	}
	return err
}

func (t *adoptedTransport) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress,
	req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, content io.Reader,
) error {
	if t.isCut.Load() {
		return raft.ErrTransportShutdown
	}
	to := raft.Server{ID: id, Address: addr}
	t.needs.Sending(to, req)
	err := t.Guard.InstallSnapshot(id, addr, req, resp, content)
	if err != nil {
		t.needs.Forget(to)
	}
	return err
}
