package member

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/storage"
)

// rpcTimeout bounds a call's wait for progress, unless its follower has proved slower.
const rpcTimeout = 10 * time.Second

// networkConfig is what a network needs.
type networkConfig struct {
	Streams *streams
	Dial    dialFunc
	// Unsynced returns the writes to this node's log so far.
	Unsynced func() storage.Writes
	Needs    *storage.Needs
	// News, if not nil, rings when the latest term or its leader changes.
	News queue.Bell
	Log  hclog.Logger
}

// network speaks the protocol of raft's NetworkTransport, which serves the calls
// that come in. It is safe for concurrent use.
type network struct {
	*raft.NetworkTransport
	// Sending beats as entries and snapshots get through to followers.
	Sending health.Pulse

	streams   *streams
	unsynced  func() storage.Writes
	needs     *storage.Needs
	node      atomic.Pointer[raft.Raft]
	requests  chan raft.RPC
	running   sync.WaitGroup
	gate      gate
	failFast  atomic.Bool // see FailFast
	pool      pool
	followers followers
	latest    latest
	withheld  withheld
	standing  atomic.Pointer[standing]
	// candidates has when each last asked this node for a vote.
	candidates presence
}

// newNetwork runs raft's protocol on cfg.Streams.
func newNetwork(cfg networkConfig) *network {
	n := &network{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: cfg.Streams,
			Logger: cfg.Log,
			// No pipelining: entries hold many commands each, so it gains nothing,
			// and raft's pipeline can block for good.
			MaxRPCsInFlight:         1,
			MsgpackUseNewTimeFormat: true,
		}),
		streams:   cfg.Streams,
		unsynced:  cfg.Unsynced,
		needs:     cfg.Needs,
		requests:  make(chan raft.RPC),
		pool:      pool{ctx: cfg.Streams.ctx, dial: cfg.Dial, presence: &cfg.Streams.presence, idle: map[raft.Server][]*line{}},
		followers: followers{all: map[raft.Server]follower{}},
		latest:    latest{news: cfg.News},
	}
	n.running.Go(n.relay)
	n.running.Go(n.pool.sweep)
	return n
}

// Close cuts the node off: when it returns, nothing more is sent.
func (n *network) Close() error {
	err := n.NetworkTransport.Close()
	n.running.Wait()
	return err
}

// Watch names the raft that uses the transport.
func (n *network) Watch(r *raft.Raft) { n.node.Store(r) }

// EncodePeer adds the ID, because raft remembers a vote by these bytes. A node
// that took over a candidate's address would get that vote again, in the same term.
func (n *network) EncodePeer(id raft.ServerID, addr raft.ServerAddress) []byte {
	return []byte(string(id) + "@" + string(addr))
}

// DecodePeer returns the address that EncodePeer was given.
func (n *network) DecodePeer(encoded []byte) raft.ServerAddress {
	return raft.ServerAddress(encoded[strings.LastIndex(string(encoded), "@")+1:])
}

func newCall(id raft.ServerID, addr raft.ServerAddress, kind byte, request, response raft.WithRPCHeader) *call {
	return &call{to: raft.Server{ID: id, Address: addr}, kind: kind, request: request, response: response, patience: rpcTimeout}
}

// RequestVote asks a member for its vote.
func (n *network) RequestVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if err := n.gate.mayVote(); err != nil {
		return err
	}
	return n.pool.do(newCall(id, addr, kindRequestVote, req, resp))
}

// RequestPreVote asks a member how it would vote.
func (n *network) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if err := n.gate.mayVote(); err != nil {
		return err
	}
	return n.pool.do(newCall(id, addr, kindRequestPreVote, req, resp))
}

// TimeoutNow tells a member to stand for election.
func (n *network) TimeoutNow(id raft.ServerID, addr raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return n.pool.do(newCall(id, addr, kindTimeoutNow, req, resp))
}

// Stand makes this node start an election now, with no pre-vote.
func (n *network) Stand(self raft.ServerID) {
	if n.gate.mayVote() == nil {
		n.pass(raft.RPC{Command: n.timeoutNow(self), RespChan: make(chan raft.RPCResponse, 1)})
	}
}

// Nominate makes another member start an election now.
func (n *network) Nominate(self raft.ServerID, member raft.Server) error {
	return n.TimeoutNow(member.ID, member.Address, n.timeoutNow(self), new(raft.TimeoutNowResponse))
}

func (n *network) timeoutNow(self raft.ServerID) *raft.TimeoutNowRequest {
	return &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self), Addr: []byte(n.LocalAddr()),
	}}
}

// Answers reports whether a member proves, from now on, to be running at the other end of
// raft's connections. It gives up once that member has been silent for so long.
func (n *network) Answers(ctx context.Context, id raft.ServerID, silence time.Duration) bool {
	for start := time.Now(); ; {
		if alive := n.streams.presence.of(id); alive.After(start) || time.Since(alive) > silence {
			return alive.After(start)
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			return false
		}
	}
}
