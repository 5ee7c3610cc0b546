package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/transport"
)

// node is one member: a store on a raft of its own making.
type node struct {
	member raft.Server
	log    *slog.Logger
	store  *store
	bolt   *raftboltdb.BoltStore
	raft   *raft.Raft

	once *raftonce.Node
}

// openNode starts a node that speaks raft on addr, and keeps its files in dir.
func openNode(id, addr, dir string, logs io.Writer) (*node, error) {
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput, config.LogLevel = raft.ServerID(id), logs, "info"
	// Behind the guard a heartbeat waits for the follower's disk.
	config.LeaderLeaseTimeout = config.HeartbeatTimeout

	snapshots, err := raft.NewFileSnapshotStore(dir, 2, logs)
	if err != nil {
		return nil, err
	}
	// With no timeout, Bolt waits for ever for a file that another process has.
	file := raftboltdb.Options{Path: filepath.Join(dir, "raft.db"), BoltOptions: &bbolt.Options{Timeout: time.Second}}
	bolt, err := raftboltdb.New(file)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s; is another node using it? %w", file.Path, err)
	}
	// No pipeline: raft's can block for good after a failed answer, and Shutdown with it.
	tcp, err := raft.NewTCPTransportWithConfig(addr, nil, &raft.NetworkTransportConfig{
		MaxPool: 3, Timeout: 10 * time.Second, MaxRPCsInFlight: 1, Logger: hclog.New(&hclog.LoggerOptions{Output: logs}),
	})
	if err != nil {
		return nil, errors.Join(err, bolt.Close())
	}
	n := &node{
		member: raft.Server{ID: config.LocalID, Address: tcp.LocalAddr()},
		log:    slog.New(slog.NewTextHandler(logs, nil)),
		store:  newStore(),
		bolt:   bolt,
	}
	if err := n.start(config, snapshots, tcp); err != nil {
		return nil, errors.Join(err, tcp.Close(), bolt.Close())
	}
	return n, nil
}

// start may leave goroutines behind when it fails: the process then exits.
func (n *node) start(config *raft.Config, snapshots raft.SnapshotStore, tcp raft.Transport) (err error) {
	wrapped, guard := fsm.Wrap(n.store), transport.NewGuard(tcp)
	n.raft, err = raft.NewRaft(config, wrapped, n.bolt, n.bolt, snapshots, guard)
	if err != nil {
		return err
	}
	guard.Watch(n.raft)
	n.once, err = raftonce.Attach(n.raft, wrapped, raftonce.AttachConfig{})
	return err
}

// found makes the members a cluster, unless this node is in one already.
func (n *node) found(members []raft.Server) error {
	err := n.raft.BootstrapCluster(raft.Configuration{Servers: members}).Error()
	if errors.Is(err, raft.ErrCantBootstrap) {
		return nil
	}
	return err
}

// apply runs cmd under the first of keys, if there is one. Until keys are
// enabled it ignores them, as the nodes that are not upgraded yet do.
func (n *node) apply(ctx context.Context, cmd []byte, keys []string) (raftonce.Result, error) {
	if len(keys) > 0 {
		if result, err := n.once.Apply(ctx, cmd, raftonce.WithKey(keys[0])); !errors.Is(err, raftonce.ErrNotEnabled) {
			return result, err
		}
		n.log.Warn("ignored an Idempotency-Key; POST /enable once every node is upgraded")
	}
	return n.once.Apply(ctx, cmd)
}

func (n *node) close() error {
	return errors.Join(
		n.once.Close(),
		n.raft.Shutdown().Error(),
		n.bolt.Close(),
	)
}
