package raftonce

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/replica"
)

// closeTimeout bounds Close, which would otherwise wait for a service that hangs.
const closeTimeout = 15 * time.Second

// Node is one member of a cluster. It is safe for concurrent use.
type Node struct {
	id, addr string
	log      *slog.Logger
	raft     *raft.Raft
	machine  *replica.Machine
	server   *leader.Server
	owned    []func() error // what to release, in the order acquired

	once     sync.Once
	closing  chan struct{}
	done     chan struct{}
	err      error // set before done is closed
	closeErr error // likewise
}

func newNode(id string, log *slog.Logger) *Node {
	return &Node{id: id, log: log, closing: make(chan struct{}), done: make(chan struct{})}
}

func (n *Node) own(release func() error) { n.owned = append(n.owned, release) }

func (n *Node) release() (err error) {
	for _, release := range slices.Backward(n.owned) {
		err = errors.Join(err, release())
	}
	return err
}

// supervise stops the node when it is closed, or cannot go on.
func (n *Node) supervise() {
	defer close(n.done)
	select {
	case <-n.closing:
		n.err = fmt.Errorf("raftonce: %w", ErrClosed)
	case <-n.machine.Failed():
		n.err = n.machine.Err()
	case <-n.server.RaftGone():
		n.err = fmt.Errorf("raftonce: stopped: %w", raft.ErrRaftShutdown)
	}
	if !n.server.Close() {
		n.log.Warn("stopping with entries in flight")
	}
	n.closeErr = n.release()
}

// Raft returns the raft beneath the node, for its state, its snapshots and its
// leadership. Entries that are applied to it directly never reach the service.
func (n *Node) Raft() *raft.Raft { return n.raft }

// Addr returns the address at which clients reach the node.
func (n *Node) Addr() string { return n.addr }

// ReadStale runs read while the service is at rest, so that it may look at the
// service's state. That state may be arbitrarily old, on the leader too. No
// command applies on this node meanwhile. It fails only if the replica has
// stopped with its state half changed.
func (n *Node) ReadStale(read func()) error { return n.machine.Read(read) }

// Done is closed when the node has stopped: after Close, or by itself, because
// it could not stay identical to the other replicas.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err is nil until Done is closed, and then says why: [ErrClosed], or at which
// entry the node stopped.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// Close stops taking commands, waits up to 3 seconds for those in the log to be
// acked, and stops the node. Clients move on to the next leader by themselves.
// If the service does not return within 15 seconds, Close gives up with an error.
func (n *Node) Close() error {
	n.once.Do(func() { close(n.closing) })
	select {
	case <-n.done:
		return n.closeErr
	case <-time.After(closeTimeout):
		return fmt.Errorf("raftonce: node %q has not stopped after %v: a call to its service has not returned", n.id, closeTimeout)
	}
}
