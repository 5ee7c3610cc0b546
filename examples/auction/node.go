package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/examples/internal/child"
)

// runNode is the life of a node's process. It answers each order with its status.
func runNode(id, dir, paymentURL string, addrs []string) error {
	child.IgnoreSignals()
	peers := make(map[string]string)
	for i, addr := range addrs {
		peers[strconv.Itoa(i)] = addr
	}
	node, err := raftonce.Start(raftonce.Config{
		ID:      id,
		Addr:    peers[id],
		Dir:     filepath.Join(dir, id),
		Peers:   peers,
		Service: newService(),
		Effects: chargeAt(paymentURL),
		TuneRaft: func(c *raft.Config) { // the defaults suit a real network better
			c.HeartbeatTimeout = 400 * time.Millisecond
			c.ElectionTimeout = c.HeartbeatTimeout
		},
	})
	if err != nil {
		return err
	}
	select {
	case orphaned := <-child.Serve(func(struct{}) (raftonce.Status, error) { return node.Status(), nil }):
		return errors.Join(orphaned, node.Close(), os.RemoveAll(dir))
	case <-node.Done():
		return node.Err()
	}
}
