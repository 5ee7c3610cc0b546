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

// An order asks a node's process for its report.
type order struct {
	Close bool // first close the node and its database
}

type report struct {
	raftonce.Status
	Found int // the payments that were in the database when the process started
}

// ledgerPath is within the node's directory, so that the log and the database are moved and lost together.
func ledgerPath(dir, id string) string { return filepath.Join(dir, id, "ledger.db") }

// runNode is the life of a node's process.
func runNode(id, dir string, addrs []string) error {
	child.IgnoreSignals()
	peers := make(map[string]string)
	for i, addr := range addrs {
		peers[strconv.Itoa(i)] = addr
	}
	ledger, err := openLedger(ledgerPath(dir, id))
	if err != nil {
		return err
	}
	var found int
	if err := ledger.db.QueryRow(`SELECT count(*) FROM payments`).Scan(&found); err != nil {
		return errors.Join(err, ledger.Close())
	}
	node, err := raftonce.Start(raftonce.Config{
		ID:      id,
		Addr:    peers[id],
		Dir:     filepath.Join(dir, id),
		Peers:   peers,
		Service: ledger,
		TuneRaft: func(c *raft.Config) { // the defaults suit a real network better
			c.HeartbeatTimeout = 400 * time.Millisecond
			c.ElectionTimeout = c.HeartbeatTimeout
		},
	})
	if err != nil {
		return errors.Join(err, ledger.Close())
	}
	ended := <-child.Serve(func(o order) (_ report, err error) {
		if err = node.Err(); err == nil && o.Close {
			err = errors.Join(node.Close(), ledger.Close())
		}
		return report{node.Status(), found}, err
	})
	if errors.Is(ended, child.ErrOrphaned) {
		return errors.Join(ended, node.Close(), os.RemoveAll(dir))
	}
	return ended
}
