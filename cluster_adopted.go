package raftonce

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
)

// adoptedCluster is the cluster of a node from NewRaft: the members are the program's, and
// raft and its use of the stores are ours.
type adoptedCluster struct {
	*foreignCluster
	stores *storage.Adopted
	trans  raft.Transport
	trying chan struct{} // holds a token while the stores are tried
	failed chan error
	closed chan struct{}
}

func newAdoptedCluster(r *raft.Raft, machine *replica.Machine, stores *storage.Adopted, trans raft.Transport) *adoptedCluster {
	c := &adoptedCluster{
		foreignCluster: &foreignCluster{raft: r, machine: machine, writing: stores.Pulse()},
		stores:         stores, trans: trans, trying: make(chan struct{}, 1), failed: make(chan error, 1), closed: make(chan struct{}),
	}
	c.running.Go(func() {
		select {
		case <-stores.Failed():
			c.failed <- stores.Failure()
		case <-c.closed:
		}
	})
	return c
}

func (c *adoptedCluster) fatal() <-chan error  { return c.failed }
func (c *adoptedCluster) diskErr() error       { return c.stores.Failure() }
func (c *adoptedCluster) snapshotBytes() int64 { return c.stores.SnapshotSize() }

func (c *adoptedCluster) tryStores(ctx context.Context) error {
	select {
	case c.trying <- struct{}{}:
		defer func() { <-c.trying }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := c.stores.TryLog(ctx, c.raft); err != nil || c.machine.IsDurable() { // whose snapshots have nothing in front
		return err
	}
	return c.stores.TrySnapshots(ctx, c.raft, c.trans, replica.EmptyTables())
}

func (c *adoptedCluster) close(closePort func()) error {
	close(c.closed)
	c.unwatch(closePort)
	c.stores.AwaitRestore(c.raft)
	return errors.Join(c.raft.Shutdown().Error(), c.machine.Close())
}
