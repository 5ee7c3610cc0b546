package raftonce

import (
	"context"
	"fmt"

	"github.com/raftonce/raftonce/ack"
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

// Enable switches keys and sessions on, for a cluster of wrapped FSMs. Call it on
// the leader once every member runs the wrapper: from then on the log holds
// entries that an FSM without it would misread. Calling it again does no harm.
func (n *Node) Enable(ctx context.Context) error { return n.server.Enable(ctx) }
