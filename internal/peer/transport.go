package peer

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	rpcTimeout = 10 * time.Second
	pooled     = 3 // idle connections kept for each member

	// A leader redials a follower that is down at this interval, for this long.
	redialInterval = 50 * time.Millisecond
	redialLimit    = 30 * time.Second
)

// Transport is raft's own, made quicker to recover from a member's restart.
// Each answer still comes on the connection that carried its request, which is
// what keeps a late vote out of a later election.
type Transport struct {
	*raft.NetworkTransport
	streams  *Streams
	node     atomic.Pointer[raft.Raft]
	requests chan raft.RPC
	relaying sync.WaitGroup
	muted    atomic.Bool
	minTerm  atomic.Uint64

	committed atomic.Uint64 // written only by relay
}

// NewTransport runs raft's protocol on streams.
func NewTransport(streams *Streams, log hclog.Logger) *Transport {
	t := &Transport{streams: streams, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  streams,
		Logger:  log,
		MaxPool: pooled,
		Timeout: rpcTimeout,
		// No pipelining: entries hold many commands each, so it gains nothing,
		// and raft's pipeline can block for good.
		MaxRPCsInFlight:         1,
		MsgpackUseNewTimeFormat: true,
	})}
	t.requests = make(chan raft.RPC)
	t.relaying.Go(t.relay)
	return t
}

// Close cuts the node off: when it returns, nothing more is sent.
func (t *Transport) Close() error {
	err := t.NetworkTransport.Close()
	t.relaying.Wait()
	return err
}

// target tells the dialer whom to expect at an address, which raft would not.
func target(id raft.ServerID, addr raft.ServerAddress) raft.ServerAddress {
	return raft.ServerAddress(id) + "@" + addr
}

// Target returns the member that a Streams' dial function is to connect to.
func Target(dialled string) raft.Server {
	at := strings.LastIndex(dialled, "@")
	return raft.Server{ID: raft.ServerID(dialled[:max(at, 0)]), Address: raft.ServerAddress(dialled[at+1:])}
}

// EncodePeer adds the ID, because raft remembers a vote by these bytes. A node
// that took over a candidate's address would get that vote again, in the same term.
func (t *Transport) EncodePeer(id raft.ServerID, addr raft.ServerAddress) []byte {
	return []byte(target(id, addr))
}

// DecodePeer returns the address that EncodePeer was given.
func (t *Transport) DecodePeer(encoded []byte) raft.ServerAddress {
	return Target(string(encoded)).Address
}

// Watch names the raft that uses the transport.
func (t *Transport) Watch(r *raft.Raft) { t.node.Store(r) }

// retry repeats a call that failed on a pooled connection, which is dead if the
// member has restarted. One lost vote would cost a whole election timeout.
func retry(call func() error) (err error) {
	for range pooled + 1 {
		if err = call(); err == nil || errors.Is(err, errUnreachable) || errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return err
}

// RequestVote asks a member for its vote.
func (t *Transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if err := t.mayVote(); err != nil {
		return err
	}
	return retry(func() error { return t.NetworkTransport.RequestVote(id, target(id, to), req, resp) })
}

// RequestPreVote asks a member how it would vote.
func (t *Transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if err := t.mayVote(); err != nil {
		return err
	}
	return retry(func() error { return t.NetworkTransport.RequestPreVote(id, target(id, to), req, resp) })
}

// TimeoutNow tells a member to stand for election.
func (t *Transport) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return retry(func() error { return t.NetworkTransport.TimeoutNow(id, target(id, to), req, resp) })
}

// InstallSnapshot sends a member a snapshot.
func (t *Transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, content io.Reader) error {
	return t.NetworkTransport.InstallSnapshot(id, target(id, to), req, resp, content)
}

// AppendEntries keeps dialling a follower that is down. Were each failure
// reported, raft would back off to 10 seconds, and leave a restarted follower
// behind for that long. Heartbeats fail at once, so raft still knows.
func (t *Transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	for start := time.Now(); ; {
		err := retry(func() error { return t.NetworkTransport.AppendEntries(id, target(id, to), req, resp) })
		if heartbeat || !errors.Is(err, errUnreachable) || time.Since(start) > redialLimit || !t.replicatesTo(id, to, req.Term) {
			return err
		}
		select {
		case <-time.After(redialInterval):
		case <-t.streams.ctx.Done():
			return err
		}
	}
}

// replicatesTo reports whether this node still leads term, with that member.
func (t *Transport) replicatesTo(id raft.ServerID, addr raft.ServerAddress, term uint64) bool {
	r := t.node.Load()
	if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term {
		return false
	}
	for _, member := range r.GetConfiguration().Configuration().Servers {
		if member.ID == id && member.Address == addr {
			return true
		}
	}
	return false
}
