package raftonce

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/wire"
)

// Result is what [Node.Apply] returns for a command that has applied.
type Result struct {
	// Response is what the wrapped FSM returned, or a Service's reply as []byte.
	Response any
	// Index is that of the entry that ran the command.
	Index uint64
	// Replayed is set if the key had run before; this is its first result.
	Replayed bool
}

// Apply stands in for raft.Apply, on the leader. With [WithKey], the command
// runs once however often and on whichever node it is retried.
//
// An error is exactly one of [ErrNotApplied], [ErrUnknownOutcome] and
// [*ServiceError], and also matches raft's own, such as raft.ErrNotLeader. It
// speaks of this call alone: an earlier one with the same key may have applied.
// An error that a wrapped FSM returns is the Response, as it is with raft.Apply.
//
// Before [Node.Enable], a command with no options is written as a plain entry,
// and any other fails with [ErrNotEnabled].
func (n *Node) Apply(ctx context.Context, cmd []byte, opts ...SubmitOption) (Result, error) {
	full, err := command(cmd, opts)
	if err == nil && full.Cursor != nil {
		err = fmt.Errorf("a cursor needs a Client: %w", ErrNoName)
	}
	if err != nil {
		return Result{}, ack.NotApplied(err)
	}
	response, decision, err := n.server.Apply(ctx, full)
	if decision == nil {
		return Result{}, err
	}
	return Result{Response: response, Index: decision.Index, Replayed: decision.Replayed}, err
}

// Propose stands in for raft.Apply. With a key, the command runs once however often and on
// whichever node it is retried, and a retry gets the first Response and Index. With an empty key
// it runs each time, and a wrapped FSM gets the very entry that raft.Apply would have written.
//
// Like raft.Apply, it waits only until raft has taken the entry, or for timeout if that is not 0.
// So the commands of one goroutine apply in their order. One with a key also waits until a new leader
// has caught up with its log. Up to 4,096 calls may be in flight, and further ones wait.
// With a [Service] it waits while the backlog is full, so an [EffectHandler] must use Apply.
//
// Where raft has an error for what happened, the future returns that very value, as in
// err == raft.ErrNotLeader; ack.Classify says whether the command can have applied. Any other
// error is as from [Node.Apply].
func (n *Node) Propose(key string, cmd []byte, timeout time.Duration) raft.ApplyFuture {
	if len(key) > wire.MaxLabel {
		return leader.Refuse(wire.TooLarge("a key", len(key), wire.MaxLabel))
	}
	full := wire.Command{Body: cmd}
	if key != "" {
		full.Key = []byte(key)
	}
	return n.server.Propose(full, timeout)
}

// Enable switches keys and sessions on, for a cluster of wrapped FSMs. Call it on
// the leader once every member runs the wrapper: from then on the log holds
// entries that an FSM without it would misread. Calling it again writes nothing.
//
// On a node from [NewRaft], the first call tries the stores, and refuses one that would not keep
// those entries, or a snapshot with raftonce's tables. For a snapshot store that is
// not raft's own, that takes a snapshot if there is none, and copies it through a temporary file.
func (n *Node) Enable(ctx context.Context) error { return n.server.Enable(ctx, n.cluster.tryStores) }

// Upgrade raises the log's format, and its service version, to this release's, on a raft that is not ours. Call it on
// the leader, after [Node.Enable], once every member runs this release: an earlier one
// stops at the entry. Calling it again does no harm.
//
// A cluster from [Start] upgrades by itself. There, Upgrade only says whether it has.
func (n *Node) Upgrade(ctx context.Context) error { return n.cluster.upgrade(ctx, n.server) }
