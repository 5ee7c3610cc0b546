// Package harness is the door through which the test kit reaches inside a node,
// without any of it being part of the public API.
package harness

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
)

// Hooks is implemented by a Config.Listener that wants to be let in.
type Hooks interface {
	// WrapTransport may put faults between the network and the guard. The result
	// must implement raft.WithPreVote and raft.WithClose.
	WrapTransport(raft.Transport) raft.Transport

	// Started is called before Start returns. crash stops the node as Close
	// does, but with no hand-over.
	Started(machine *replica.Machine, crash func() error)
}
