package raftonce

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
)

// trialEndTimeout bounds how long a close waits for a trial of the stores to clean up.
const trialEndTimeout = 10 * time.Second

// adoptedCluster is the cluster of a node from NewRaft: the members are the program's, and
// raft and its use of the stores are ours.
type adoptedCluster struct {
	*foreignCluster
	stores  *storage.Adopted
	network *adoptedTransport
	failed  chan error
	trying  chan struct{} // holds a token while the stores are tried, and once the node is closed

	open, raftRuns context.Context
	shut, endRaft  context.CancelFunc
}

func newAdoptedCluster(r *raft.Raft, machine *replica.Machine, stores *storage.Adopted, network *adoptedTransport) *adoptedCluster {
	c := &adoptedCluster{
		foreignCluster: &foreignCluster{raft: r, machine: machine, writing: stores.Pulse()},
		stores:         stores, network: network, failed: make(chan error, 1), trying: make(chan struct{}, 1),
	}
	c.open, c.shut = context.WithCancel(context.Background())
	c.raftRuns, c.endRaft = context.WithCancel(context.Background())
	c.running.Go(func() {
		select {
		case <-stores.Failed():
			c.failed <- stores.Failure()
		case <-c.open.Done():
		}
	})
	return c
}

func (c *adoptedCluster) fatal() <-chan error  { return c.failed }
func (c *adoptedCluster) diskErr() error       { return c.stores.Failure() }
func (c *adoptedCluster) snapshotBytes() int64 { return c.stores.SnapshotSize() }

// tryStores lets a trial run to its end even if the caller gives up, since its end is what cleans up after it.
func (c *adoptedCluster) tryStores(ctx context.Context) error {
	select {
	case c.trying <- struct{}{}:
	case <-c.open.Done():
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-c.trying }()
		err := c.stores.TryLog(c.open, c.raft)
		if err == nil && !c.machine.IsDurable() { // whose snapshots have nothing in front
			err = c.stores.TrySnapshots(c.open, c.raftRuns, c.raft, c.network.given, replica.EmptyTables())
		}
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *adoptedCluster) close(closePort func()) error {
	c.shut()
	c.unwatch(closePort)
	select {
	case c.trying <- struct{}{}:
		<-c.trying
	case <-time.After(trialEndTimeout):
	}
	c.endRaft()
	c.stores.AwaitRestore(c.raft)
	err := c.machine.ShutDown(c.raft).Error()
	c.trying <- struct{}{}
	// Raft closes its transport only if this was its first Shutdown.
	return errors.Join(err, c.network.Close(), c.machine.Close())
}
