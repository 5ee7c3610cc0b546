package raftonce

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/readindex"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// parts is what Start, NewRaft and Attach each provide, in their own way.
type parts struct {
	id        string // empty for an attached node
	raft      *raft.Raft
	machine   *replica.Machine
	cluster   cluster
	log       *slog.Logger
	settings  wire.Settings
	recovered uint64 // as in leader.Config
	lanes     wire.Lanes
	outbox    outbox.Config
	check     func(cmd []byte) error
	security  Security
	listener  net.Listener // may be nil
	tls       *tls.Config  // to accept with, or nil
}

// newNode returns a node that leads whenever its raft does. Call open next.
func newNode(p parts) *Node {
	n := &Node{parts: p, closing: make(chan error, 1), done: make(chan struct{})}
	var changes <-chan raft.Observation
	changes, n.stopObserving = raftapi.Changes(p.raft)
	n.server = leader.Start(leader.Config{
		Raft:      p.raft,
		Changes:   changes,
		Cluster:   p.cluster,
		Machine:   p.machine,
		Settings:  p.settings,
		Recovered: p.recovered,
		Reached:   func() uint64 { return p.cluster.health().Reached() },
		Lanes:     p.lanes,
		Outbox:    p.outbox,
		Check:     p.check,
		Authorize: p.security.authorizer(RoleClient, p.log),
		Committed: func(appended time.Time) { admin.Committed(p.id, appended) },
		WallClock: harness.WallClock(p.listener),
		Log:       p.log,
	})
	n.running, n.stop = context.WithCancelCause(context.Background())
	n.reads = readindex.New(p.cluster.readIndex)
	return n
}

// open serves the node's port, until the node is closed or cannot go on.
func (n *Node) open() {
	closePort := func() {}
	if n.listener != nil {
		closePort = tcp.Serve(n.listener, n.tls, n.greet, n.log).Close
	}
	withdraw := admin.Publish(n.raft, func(ctx context.Context) (*admin.Report, error) {
		return n.cluster.survey(ctx, admin.Describe(n.machine, n.server, n.Ready))
	})
	go func() {
		defer close(n.done)
		reporter := admin.NewReporter(n.id, n.machine, n.server)
		n.err = n.awaitEnd(reporter)
		if !errors.Is(n.err, ErrClosed) && n.machine.Err() == nil {
			n.log.Error("this node has stopped", "error", n.err)
		}
		n.stop(n.err)
		n.reads.Close(n.err)
		withdraw()
		if !n.server.Close() {
			n.log.Warn("stopping with entries in flight")
		}
		n.stopObserving()
		if errors.Is(n.err, errClosed) {
			n.cluster.handOver()
		}
		reporter.Report(admin.Health{SnapshotBytes: n.cluster.snapshotBytes()}) // or the gauges would go on saying that it is ready
		n.closeErr = n.cluster.close(closePort)
	}()
}

// awaitEnd reports metrics, and returns why the node must stop.
func (n *Node) awaitEnd(reporter *admin.Reporter) error {
	ticker := time.NewTicker(admin.ReportInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			reporter.Report(admin.Health{Ready: n.Ready() == nil, Leads: n.cluster.Leads(), SnapshotBytes: n.cluster.snapshotBytes()})
		case why := <-n.closing:
			return why
		case <-n.machine.Failed():
			return n.stoppedFor(cmp.Or(n.cluster.diskErr(), n.machine.Err())) // a damaged log stops the machine too
		case cause := <-n.cluster.fatal():
			return n.stoppedFor(cause)
		case <-n.server.RaftGone():
			return fmt.Errorf("raftonce: stopped: %w", raft.ErrRaftShutdown)
		}
	}
}

func (n *Node) stoppedFor(cause error) error {
	if own := n.machine.Err(); own != nil && errors.Is(cause, own) {
		return own // which says so itself
	}
	return fmt.Errorf("raftonce: stopped: %w", cause)
}

// greet sends each connection on the node's port to the part that serves it.
func (n *Node) greet(link *tcp.Conn, greeting []byte) (answer []byte, serve func(), err error) {
	theirs, err := wire.DecodeHello(greeting)
	ours := wire.Hello{Purpose: theirs.Purpose}
	switch {
	case err != nil || theirs.Purpose == 0:
		err = &tcp.RefusedError{Reason: "a hello that this node does not understand"}
	case theirs.Purpose != wire.ForClient:
		ours, serve, err = n.cluster.greet(link, theirs)
	default:
		if err = link.AdmitClient(); err == nil {
			ours, serve = n.greetClient(link, theirs)
		}
	}
	return ours.Encode(), serve, err
}

// greetClient returns the hello for a client, and the function that serves it.
func (n *Node) greetClient(link *tcp.Conn, theirs wire.Hello) (ours wire.Hello, serve func()) {
	ours, introduced := n.cluster.helloToClient(theirs)
	ours.Format = min(theirs.Format, wire.Protocol)
	// Nothing that this node could say would be true of another cluster's session.
	if theirs.Cluster != uuid.Nil && theirs.Cluster != ours.Cluster {
		return ours, func() {}
	}
	return ours, func() { n.server.Serve(link, leader.Greeting{MayLead: introduced, Confirms: ours.Confirms()}) }
}
