package raftonce

import (
	"context"
	"io"

	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// cluster is all that differs between a node whose raft is ours (ownCluster), one that is
// attached to the user's (foreignCluster), and one that has made the user's (adoptedCluster).
type cluster interface {
	leader.Cluster

	// ready says why this node is not a working member, or is nil.
	ready() error
	health() *health.Monitor
	// fatal delivers the reason why this node cannot go on as a member.
	fatal() <-chan error
	// diskErr describes a failure of stores that are ours, or is nil.
	diskErr() error
	snapshotBytes() int64
	backup(ctx context.Context, server *leader.Server, w io.Writer) error

	// readIndex is a readindex.Ask.
	readIndex(ctx context.Context) (uint64, error)
	// survey reports on as much of the cluster as this node can see. own lacks what only a member knows.
	survey(ctx context.Context, own *admin.Status) (*admin.Report, error)

	// tryStores finds out whether a wrapper's entries and snapshots would be kept.
	tryStores(ctx context.Context) error
	// upgrade raises the format, or says why not.
	upgrade(ctx context.Context, server *leader.Server) error

	// helloToClient also reports whether the client may be given verdicts.
	helloToClient(theirs wire.Hello) (ours wire.Hello, introduced bool)
	// greet answers a connection that is not a client's, and returns the function that serves it.
	greet(link *tcp.Conn, theirs wire.Hello) (ours wire.Hello, serve func(), err error)

	// handOver gives up the lead, if that is ours to do.
	handOver()
	// close releases all that the cluster holds. It calls closePort at the right moment.
	close(closePort func()) error
}
