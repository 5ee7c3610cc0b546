package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/hashicorp/raft"
)

// childEnv marks a node that the scenario started. Such a node takes orders on
// its standard input, and answers each on its standard output.
const childEnv = "RAFTONCE_HEARTBEAT_CHILD"

type order string

const (
	orderReport   order = "report"
	orderSnapshot order = "snapshot"
	orderHandOver order = "hand over" // make node 0 leader
	orderBarrier  order = "barrier"   // succeeds only on the leader, once it has applied its whole log
)

type answer struct {
	Report  report // taken after the order was carried out
	Refusal string // why it was not, if so
}

// serveParent runs a node until its standard input ends. That happens only if
// the parent dies without killing it, so the node then cleans up in its place.
func serveParent(start func(replicaConfig) (replica, error), cfg replicaConfig) error {
	// Ctrl-C is the parent's to handle, and a write to a dead parent must not end the clean-up.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)

	n, err := start(cfg)
	if err != nil {
		// The parent may be dead, and the other orphans done with their clean-up.
		_ = os.RemoveAll(nodeDir(cfg.dir, cfg.id))
		_ = os.Remove(cfg.dir)
		return err
	}
	// Reading and obeying are apart, so that a stuck order cannot hide the parent's
	// death. Neither can be interrupted; both end with the process.
	orders, orphaned, failed := make(chan order, 1), make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(orphaned)
		var o order
		for in := json.NewDecoder(os.Stdin); in.Decode(&o) == nil; {
			orders <- o
		}
	}()
	go func() { failed <- answerOrders(n, orders) }()

	select {
	case err := <-failed:
		return errors.Join(err, n.Close())
	case <-n.Done():
		return errors.Join(n.Err(), n.Close())
	case <-orphaned:
		return errors.Join(n.Close(), removeFiles(cfg.dir))
	}
}

func answerOrders(n replica, orders <-chan order) (err error) {
	out := json.NewEncoder(os.Stdout)
	for o := range orders {
		var a answer
		if err := obey(n.Raft(), o); err != nil {
			a.Refusal = err.Error()
		}
		if a.Report, err = n.report(); err != nil {
			return err
		}
		if a.Report.Snapshot, err = strconv.ParseUint(n.Raft().Stats()["last_snapshot_index"], 10, 64); err != nil {
			return err
		}
		_ = out.Encode(a) // fails only without a parent, which the reader notices
	}
	return nil
}

func obey(r *raft.Raft, o order) error {
	switch o {
	case orderReport:
		return nil
	case orderSnapshot:
		return r.Snapshot().Error()
	case orderBarrier:
		return r.Barrier(patience).Error()
	case orderHandOver:
		return handOver(r, "0")
	}
	return fmt.Errorf("unknown order %q", o)
}

func handOver(r *raft.Raft, id raft.ServerID) error {
	members := r.GetConfiguration()
	if err := members.Error(); err != nil {
		return err
	}
	for _, server := range members.Configuration().Servers {
		if server.ID == id {
			return r.LeadershipTransferToServer(id, server.Address).Error()
		}
	}
	return fmt.Errorf("node %s is not a member", id)
}

// removeFiles removes the files of all nodes, since one may be down. Every
// orphan tries, and the last to close its node succeeds.
func removeFiles(dir string) error {
	var err error
	for id := range nodeCount {
		err = errors.Join(err, os.RemoveAll(nodeDir(dir, id)))
	}
	return errors.Join(err, os.Remove(dir))
}
