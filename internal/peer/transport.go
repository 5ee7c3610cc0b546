package peer

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/bell"
	"github.com/raftonce/raftonce/internal/health"
)

// rpcTimeout bounds a call's wait for progress, unless its follower has proved slower.
const rpcTimeout = 10 * time.Second

// Config is what a Transport needs.
type Config struct {
	Streams *Streams
	Dial    Dial
	// News, if not nil, rings when Latest changes.
	News bell.Bell
	Log  hclog.Logger
}

// Transport speaks the protocol of raft's NetworkTransport, which serves the calls
// that come in. It is safe for concurrent use.
type Transport struct {
	*raft.NetworkTransport
	// Sending beats as entries and snapshots get through to followers.
	Sending health.Pulse

	cfg       Config
	streams   *Streams
	node      atomic.Pointer[raft.Raft]
	requests  chan raft.RPC
	running   sync.WaitGroup
	muted     atomic.Bool
	minTerm   atomic.Uint64
	hasty     atomic.Bool // see FailFast
	pool      pool
	followers followers
	later     later
	// candidates has when each last asked this node for a vote.
	candidates presence
}

// NewTransport runs raft's protocol on cfg.Streams.
func NewTransport(cfg Config) *Transport {
	t := &Transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: cfg.Streams,
			Logger: cfg.Log,
			// No pipelining: entries hold many commands each, so it gains nothing,
			// and raft's pipeline can block for good.
			MaxRPCsInFlight:         1,
			MsgpackUseNewTimeFormat: true,
		}),
		cfg:       cfg,
		streams:   cfg.Streams,
		requests:  make(chan raft.RPC),
		pool:      pool{ctx: cfg.Streams.ctx, dial: cfg.Dial, presence: &cfg.Streams.presence, idle: map[raft.Server][]*line{}},
		followers: followers{all: map[raft.Server]follower{}},
		later:     later{news: cfg.News},
	}
	t.running.Go(t.relay)
	t.running.Go(t.pool.sweep)
	return t
}

// Close cuts the node off: when it returns, nothing more is sent.
func (t *Transport) Close() error {
	err := t.NetworkTransport.Close()
	t.running.Wait()
	return err
}

// Watch names the raft that uses the transport.
func (t *Transport) Watch(r *raft.Raft) { t.node.Store(r) }

// EncodePeer adds the ID, because raft remembers a vote by these bytes. A node
// that took over a candidate's address would get that vote again, in the same term.
func (t *Transport) EncodePeer(id raft.ServerID, addr raft.ServerAddress) []byte {
	return []byte(string(id) + "@" + string(addr))
}

// DecodePeer returns the address that EncodePeer was given.
func (t *Transport) DecodePeer(encoded []byte) raft.ServerAddress {
	return raft.ServerAddress(encoded[strings.LastIndex(string(encoded), "@")+1:])
}

func newCall(id raft.ServerID, addr raft.ServerAddress, kind byte, request, response raft.WithRPCHeader) *call {
	return &call{to: raft.Server{ID: id, Address: addr}, kind: kind, request: request, response: response, patience: rpcTimeout}
}

// RequestVote asks a member for its vote.
func (t *Transport) RequestVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if err := t.mayVote(); err != nil {
		return err
	}
	return t.pool.do(newCall(id, addr, kindRequestVote, req, resp))
}

// RequestPreVote asks a member how it would vote.
func (t *Transport) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if err := t.mayVote(); err != nil {
		return err
	}
	return t.pool.do(newCall(id, addr, kindRequestPreVote, req, resp))
}

// TimeoutNow tells a member to stand for election.
func (t *Transport) TimeoutNow(id raft.ServerID, addr raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.pool.do(newCall(id, addr, kindTimeoutNow, req, resp))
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
