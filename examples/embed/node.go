package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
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
	// With raftonce, a heartbeat waits for the follower's disk.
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
	tcp, err := raft.NewTCPTransport(addr, nil, 3, 10*time.Second, logs)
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

func (n *node) start(config *raft.Config, snapshots raft.SnapshotStore, tcp raft.Transport) (err error) {
	n.once, err = raftonce.NewRaft(config, n.store, n.bolt, n.bolt, snapshots, tcp, raftonce.AttachConfig{})
	if err != nil {
		return err
	}
	n.raft = n.once.Raft()
	return nil
}

// found makes the members a cluster, unless this node is in one already.
func (n *node) found(members []raft.Server) error {
	err := n.raft.BootstrapCluster(raft.Configuration{Servers: members}).Error()
	if errors.Is(err, raft.ErrCantBootstrap) {
		return nil
	}
	return err
}

// apply runs cmd under key, unless that is empty. Until keys are enabled it
// ignores them, as the nodes that are not upgraded yet do.
func (n *node) apply(key string, cmd []byte) raft.ApplyFuture {
	if future := n.once.Propose(key, cmd, requestTimeout); !errors.Is(future.Error(), raftonce.ErrNotEnabled) {
		return future
	}
	n.log.Warn("ignored an Idempotency-Key; POST /enable once every node is upgraded")
	return n.once.Propose("", cmd, requestTimeout)
}

func (n *node) close() error {
	return errors.Join(n.once.Close(), n.bolt.Close())
}
