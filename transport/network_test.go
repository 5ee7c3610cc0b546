package transport_test

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

var errDropped = errors.New("dropped by the test")

// rule reports whether a request is dropped.
type rule func(from, to raft.ServerID, request any) bool

func dropNone(_, _ raft.ServerID, _ any) bool { return false }
func dropAll(_, _ raft.ServerID, _ any) bool  { return true }

func isolate(id raft.ServerID) rule {
	return func(from, to raft.ServerID, _ any) bool { return from == id || to == id }
}

// network decides which of raft's requests get through.
type network struct {
	mu   sync.RWMutex // read-held through a call, so that none outlives the rule that let it go
	drop rule
}

func (n *network) set(drop rule) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.drop = drop
}

func (n *network) carry(from, to raft.ServerID, request any, call func() error) error {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if n.drop(from, to, request) {
		return errDropped
	}
	return call()
}

// shipment is a snapshot as it went over the wire.
type shipment struct {
	request raft.InstallSnapshotRequest
	content []byte
}

// link is raft's own TCP transport, on the test's network. What a test sends
// through the embedded transport is never dropped.
type link struct {
	*raft.NetworkTransport
	id      raft.ServerID
	network *network

	requests  chan raft.RPC
	shipped   chan shipment // the first snapshot sent
	snapshots atomic.Int32  // those that the consumer has taken
}

func (l *link) Consumer() <-chan raft.RPC { return l.requests }

func (l *link) relay(stop <-chan struct{}) {
	for {
		select {
		case rpc := <-l.NetworkTransport.Consumer():
			select {
			case l.requests <- rpc:
			case <-stop:
				return
			}
			if _, ok := rpc.Command.(*raft.InstallSnapshotRequest); ok {
				l.snapshots.Add(1)
			}
		case <-stop:
			return
		}
	}
}

func (l *link) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (l *link) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	return l.network.carry(l.id, id, req, func() error { return l.NetworkTransport.AppendEntries(id, to, req, resp) })
}

func (l *link) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return l.network.carry(l.id, id, req, func() error { return l.NetworkTransport.RequestVote(id, to, req, resp) })
}

func (l *link) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return l.network.carry(l.id, id, req, func() error { return l.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

func (l *link) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, r io.Reader) error {
	return l.network.carry(l.id, id, req, func() error {
		content, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		select {
		case l.shipped <- shipment{request: *req, content: content}:
		default:
		}
		return l.NetworkTransport.InstallSnapshot(id, to, req, resp, bytes.NewReader(content))
	})
}
