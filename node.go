package raftonce

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/readindex"
)

// closeTimeout bounds Close, which would otherwise wait for a service that hangs.
const closeTimeout = 15 * time.Second

var (
	errClosed  = fmt.Errorf("raftonce: %w", ErrClosed)
	errCrashed = fmt.Errorf("raftonce: %w, with no hand-over", ErrClosed)
)

// Node is one member of a cluster. It is safe for concurrent use.
type Node struct {
	parts
	addr          string
	server        *leader.Server
	reads         *readindex.Asker
	stopObserving func()
	running       context.Context // ends when the node begins to stop
	stop          context.CancelCauseFunc

	closing  chan error // takes the first reason
	done     chan struct{}
	err      error // set before done is closed
	closeErr error // likewise
}

// Raft returns the raft beneath the node, for its state, its snapshots and its
// leadership. Entries that are applied to it directly never reach the service.
//
// A node from [Start] gets its vote by itself. Do not give it one with AddVoter: it takes
// no part in elections until it has joined, so the cluster could be left with no quorum.
func (n *Node) Raft() *raft.Raft { return n.raft }

// Addr returns the address at which clients reach the node.
func (n *Node) Addr() string { return n.addr }

// Ready is nil if the node is a member, leads or knows who does, and is moving: it
// has heard within 5 seconds how far the log is committed, its service is at most 5 to
// 10 seconds and 256 entries behind that (8,192 for a wrapped FSM), and neither its disk
// nor its service is stuck. Otherwise Ready says what is missing. It never waits, and
// suits a readiness probe.
//
// A node from [Attach] cannot see its disk, but only that its entries do not commit, or that it
// falls behind. It believes a leader that is cut off with it, and whose disk hangs. Without
// a transport.Guard it takes its own raft's word for what is committed.
func (n *Node) Ready() error {
	monitor := n.cluster.health()
	// Causes come before their consequences, so that the error names the first.
	for _, check := range []func() error{n.Err, n.cluster.ready, monitor.Stuck, n.server.Ready, monitor.Behind} {
		if err := check(); err != nil {
			return fmt.Errorf("raftonce: not ready: %w", err)
		}
	}
	return nil
}

// Done is closed when the node has stopped: after Close, or by itself, because
// it could not write to its disk or stay identical to the other replicas.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err is nil until Done is closed, and then says why: [ErrClosed], or the cause
// and the way out.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// Close stops taking commands, waits up to 3 seconds for those in the log to be
// acked, and up to 2 more to hand over its leadership. Clients move on to the
// next leader by themselves. A node from [NewRaft] shuts its raft down with no
// hand-over, and one from [Attach] leaves it running.
// If the service does not return within 15 seconds, Close gives up with an error.
func (n *Node) Close() error { return n.close(errClosed) }

func (n *Node) close(why error) error {
	select {
	case n.closing <- why:
	default:
	}
	select {
	case <-n.done:
		return n.closeErr
	case <-time.After(closeTimeout):
		return fmt.Errorf("raftonce: node %q has not stopped after %v: a call to its disk, its service or its Check has not returned", n.id, closeTimeout)
	}
}
