package transport

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// relay judges each incoming request, on one goroutine, and passes on what raft may see.
type relay struct {
	*guarded
	pauses pauses
	base   base
	sound  raftapi.Position // a snapshot that is known not to end on a stale entry
}

func (g *relay) run(inner <-chan raft.RPC) {
	awaitWatch := sync.OnceFunc(g.awaitWatch)
	for {
		select {
		case <-g.closed:
			return
		case rpc := <-inner:
			awaitWatch()
			switch req := rpc.Command.(type) {
			case *raft.AppendEntriesRequest:
				g.judgeAppend(rpc, req)
			case *raft.InstallSnapshotRequest:
				g.judgeSnapshot(g.pauses.detach(rpc, req.Size, g.closed), req)
			case *raft.RequestVoteRequest:
				g.judgeVote(rpc, req)
			case *raft.RequestPreVoteRequest:
				g.judgePreVote(rpc, req)
			default:
				g.pass(rpc)
			}
		}
	}
}

// awaitWatch holds back a request that has come while raft starts, which is just when a
// vote may be torn. A program that never calls Watch must still get its requests.
func (g *relay) awaitWatch() {
	if g.node.Load() != nil {
		return
	}
	// Raft refuses this unread, once NewRaft is all but done.
	g.ask(&raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax + 1}})
	select {
	case <-g.watched:
	case <-time.After(time.Second):
	case <-g.closed:
	}
}

func (g *relay) pass(rpc raft.RPC) {
	select {
	case g.requests <- rpc:
	case <-g.closed:
	}
}

// ask passes a request on, and waits for raft's answer.
func (g *relay) ask(req raft.WithRPCHeader) raft.RPCResponse {
	return g.await(raft.RPC{Command: req})
}

func (g *relay) await(rpc raft.RPC) raft.RPCResponse {
	answer := make(chan raft.RPCResponse, 1)
	rpc.RespChan = answer
	g.pass(rpc)
	select {
	case a := <-answer:
		return a
	case <-g.closed:
		return raft.RPCResponse{Error: raft.ErrTransportShutdown}
	}
}

// fence waits until raft has finished every earlier request, and returns raft's term. It
// does so with a heartbeat in a leader's name, which also brings raft up to that one's term.
func (g *relay) fence(heartbeat raft.AppendEntriesRequest) (term uint64, err error) {
	a := g.ask(&heartbeat)
	if a.Error != nil {
		return 0, a.Error
	}
	return a.Response.(*raft.AppendEntriesResponse).Term, nil
}
