package raftonce

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/readindex"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// barrierTimeout bounds a read's wait for raft to take its entry, after which it tries again.
const barrierTimeout = time.Second

// foreignCluster is the cluster of an attached node, whose members are not ours to know.
type foreignCluster struct {
	raft       *raft.Raft
	machine    *replica.Machine
	clientAddr func(raft.ServerID) string // may be nil
	writing    *health.Pulse              // of its disk, or nil

	monitor *health.Monitor
	stop    context.CancelFunc
	running sync.WaitGroup
}

// watch measures the node's health, and keeps the log short if raft's own counts would not.
func (c *foreignCluster) watch(appending *health.Pulse, log *slog.Logger) {
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	traits := c.machine.Kind().Traits()
	c.monitor = health.New(health.Config{Raft: c.raft, Machine: c.machine, MaxLag: traits.MaxLag, Writing: c.writing, Appending: appending})
	c.running.Go(func() { c.monitor.Run(ctx) })
	if traits.SnapshotBytes > 0 {
		c.running.Go(func() { storage.NewCompactor(c.raft, c.machine, traits.SnapshotBytes, log).Run(ctx) })
	}
}

func (c *foreignCluster) Members() []raft.Server {
	return c.raft.GetConfiguration().Configuration().Servers
}

func (c *foreignCluster) Address(member raft.Server) string {
	if c.clientAddr == nil {
		return ""
	}
	return c.clientAddr(member.ID)
}

func (c *foreignCluster) Leader() raft.Server {
	addr, id := c.raft.LeaderWithID()
	return raft.Server{ID: id, Address: addr}
}

func (c *foreignCluster) Leads() bool           { return c.raft.State() == raft.Leader }
func (*foreignCluster) News() <-chan struct{}   { return nil }
func (*foreignCluster) ID() (none [16]byte)     { return none }
func (*foreignCluster) Versions() wire.Versions { return wire.Versions{} }

func (*foreignCluster) StepAside(context.Context) error {
	return errors.New("the transport is not ours; restart this node")
}

func (*foreignCluster) ready() error              { return nil }
func (c *foreignCluster) health() *health.Monitor { return c.monitor }
func (*foreignCluster) fatal() <-chan error       { return nil }
func (*foreignCluster) diskErr() error            { return nil }
func (*foreignCluster) snapshotBytes() int64      { return 0 }
func (*foreignCluster) handOver()                 {}

// readIndex has no index to wait for: a barrier ends once this node's FSM has all before it.
func (c *foreignCluster) readIndex(ctx context.Context) (uint64, error) {
	err := raft.ErrNotLeader
	if c.Leads() {
		err = raftapi.Await(ctx, c.raft.Barrier(barrierTimeout))
	}
	if err == nil && c.machine.IsShutDown(c.raft.State()) {
		err = raft.ErrRaftShutdown
	}
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrRaftShutdown) {
		return 0, readindex.FinalError{Err: err}
	}
	return 0, err
}

func (c *foreignCluster) survey(_ context.Context, own *admin.Status) (*admin.Report, error) {
	return admin.SurveyAlone(c.raft, own), nil
}

func (*foreignCluster) tryStores(context.Context) error { return nil }

func (c *foreignCluster) upgrade(ctx context.Context, server *leader.Server) error {
	// The format goes first, so that the limits of lanes are in the log when a migration emits.
	_, err := server.Order(ctx, &wire.Versions{Format: wire.Format})
	if version := c.machine.Version(); err == nil && version > 0 {
		_, err = server.Order(ctx, &wire.Versions{Format: wire.Format, Service: version})
	}
	return err
}

func (*foreignCluster) backup(context.Context, *leader.Server, io.Writer) error {
	return errors.New("an attached node does not own its raft; back up that raft's snapshots, which hold our state too")
}

func (*foreignCluster) helloToClient(wire.Hello) (ours wire.Hello, introduced bool) {
	return wire.Hello{Purpose: wire.ForClient}, true
}

func (*foreignCluster) greet(_ *tcp.Conn, theirs wire.Hello) (ours wire.Hello, serve func(), err error) {
	return wire.Hello{Purpose: theirs.Purpose}, nil, &tcp.RefusedError{Reason: "this port serves raftonce clients only"}
}

func (c *foreignCluster) unwatch(closePort func()) {
	closePort()
	c.stop()
	c.running.Wait()
}

func (c *foreignCluster) close(closePort func()) error {
	c.unwatch(closePort)
	c.machine.Release()
	if c.machine.Err() != nil {
		return c.raft.Shutdown().Error() // a replica that has stopped must not lead
	}
	return nil
}
