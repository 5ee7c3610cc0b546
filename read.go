package raftonce

import (
	"bytes"
	"context"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

// Read runs f on this node, leader or not, once it has applied every command that was acked
// before the call. So what f sees of the service's state is linearizable. No command applies on this
// node while f runs, so f should be brief, and must not call the node or wait for a command.
//
// Each call waits for one entry, which the calls under way share. It waits out an election, until ctx ends.
// With an error, f has not run. On a raft that is not ours, a follower returns raft.ErrNotLeader.
func (n *Node) Read(ctx context.Context, f func()) error {
	index, err := n.reads.Index(ctx)
	if err != nil {
		return err
	}
	if n.machine.Done() < index { // it may have to wait, which must end with the node
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(n.running, func() { stop(context.Cause(n.running)) })()
	}
	return n.machine.ReadFrom(ctx, index, f)
}

// Query is [Client.Query], answered on this node within [Node.Read]. The service sees it as from session 0.
func (n *Node) Query(ctx context.Context, query []byte) ([]byte, error) {
	var reply wire.Reply
	if err := n.Read(ctx, func() {
		reply = n.machine.Answer(0, bytes.Clone(query))
		reply.Body = bytes.Clone(reply.Body)
	}); err != nil {
		return nil, ack.NotApplied(err)
	}
	return reply.Result()
}

// ReadStale is [Node.Read] with no wait. The state that read sees may be arbitrarily old, on the
// leader too. It fails only if the replica has stopped with its state half changed.
func (n *Node) ReadStale(read func()) error { return n.machine.Read(read) }
