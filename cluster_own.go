package raftonce

import (
	"context"
	"errors"
	"io"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/backup"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/member"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// ownCluster is the cluster of a node from Start.
type ownCluster struct {
	*member.Roster
	member   *member.Member
	admin    *admin.Server
	security Security
}

func (c *ownCluster) ID() [16]byte                        { return c.member.Self.Identity().Cluster }
func (c *ownCluster) StepAside(ctx context.Context) error { return c.member.Succession.StepAside(ctx) }

func (c *ownCluster) ready() error            { return c.member.Ready() }
func (c *ownCluster) health() *health.Monitor { return c.member.Health }
func (c *ownCluster) fatal() <-chan error     { return c.member.Fatal() }
func (c *ownCluster) diskErr() error          { return c.member.Disk.Err() }
func (c *ownCluster) snapshotBytes() int64    { return c.member.Disk.SnapshotSize() }
func (c *ownCluster) handOver()               { c.member.Succession.HandOver() }

func (c *ownCluster) backup(ctx context.Context, server *leader.Server, w io.Writer) error {
	return backup.Take(ctx, c.member, server, w)
}

func (c *ownCluster) readIndex(ctx context.Context) (uint64, error) { return c.member.Reads.Ask(ctx) }

func (c *ownCluster) survey(ctx context.Context, own *admin.Status) (*admin.Report, error) {
	return c.admin.Survey(ctx, own)
}

func (*ownCluster) tryStores(context.Context) error { return nil }

// upgrade only has to write an entry: each carries the format that all members are known to read.
func (c *ownCluster) upgrade(ctx context.Context, server *leader.Server) error {
	if err := server.Barrier(ctx); err != nil {
		return ack.NotApplied(err)
	}
	if c.member.Machine.Progress().Versions.Format < wire.Format {
		return ack.NotApplied(errors.New("some member runs an earlier release, or has not been heard from; the format rises by itself once all run this one"))
	}
	return nil
}

// helloToClient gives no verdicts to a client that was not told our cluster, even
// if this node leads by the time it asks.
func (c *ownCluster) helloToClient(theirs wire.Hello) (ours wire.Hello, introduced bool) {
	ours = c.member.Self.HelloToClient(theirs)
	return ours, ours.Cluster != uuid.Nil
}

func (c *ownCluster) greet(link *tcp.Conn, theirs wire.Hello) (ours wire.Hello, serve func(), err error) {
	// A member that gives its ID may ask, as an operator does, for this node's status, and for nothing else.
	role := RolePeer
	if theirs.Purpose == wire.ForOperator && theirs.ID == "" {
		role = RoleOperator
	}
	if err := c.security.authorizer(role, c.member.Log)(link, theirs.ID); err != nil {
		return wire.Hello{Purpose: theirs.Purpose}, nil, err
	}
	if theirs.Purpose == wire.ForOperator {
		serve = func() { c.admin.Serve(link, role == RoleOperator) }
	} else {
		serve, err = c.member.Greet(link, theirs)
	}
	return c.member.Self.Hello(theirs.Purpose), serve, err
}

func (c *ownCluster) close(closePort func()) error {
	return errors.Join(c.member.Close(closePort), c.member.Disk.Close())
}
