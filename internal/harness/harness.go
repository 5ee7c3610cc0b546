// Package harness is what tests need and the public API does not offer: the hooks through
// which the test kit reaches inside a node, bounded waits, and entries written by hand.
package harness

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
)

// Hooks is implemented by a Config.Listener that wants to be let in.
type Hooks interface {
	// WrapTransport may put faults between the network and the guard. The result
	// must implement raft.WithPreVote and raft.WithClose.
	WrapTransport(raft.Transport) raft.Transport

	// Now is the node's wall clock. It is the one hook that an attached node calls.
	Now() time.Time

	// Stores may change the stores that the node is about to open.
	Stores(*storage.Stores)
	// Started is called before Start returns.
	Started(Inside)
}

// Inside is what the kit may touch of a node.
type Inside struct {
	Machine *replica.Machine
	// Crash stops the node as Close does, but with no hand-over.
	Crash func() error
	// Mend is the operator's order. It is nil for an attached node.
	Mend func(ctx context.Context, id string) error
	// Snapshot takes one, and keeps no more of the log than trailing entries.
	Snapshot func(trailing uint64) error
}

// WallClock returns that of a node with this listener.
func WallClock(l net.Listener) func() time.Time {
	if hooks, ok := l.(Hooks); ok {
		return hooks.Now
	}
	return time.Now
}

// Stores returns those of a node with this listener.
func Stores(l net.Listener, given storage.Stores) storage.Stores {
	if hooks, ok := l.(Hooks); ok {
		hooks.Stores(&given)
	}
	return given
}

// EffectOf is a func(*outbox.Attempt) raftonce.Effect, by which the kit makes effects that can report. The
// root package sets it, and cannot be imported here.
var EffectOf any
