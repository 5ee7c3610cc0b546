package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/examples/internal/child"
)

// An order is what the scenario asks of a node that it has started.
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
	child.IgnoreSignals()

	n, err := start(cfg)
	if err != nil {
		// The parent may be dead, and the other orphans done with their clean-up.
		_ = os.RemoveAll(nodeDir(cfg.dir, cfg.id))
		_ = os.Remove(cfg.dir)
		return err
	}
	select {
	case err := <-child.Serve(func(o order) (answer, error) { return answerOrder(n, o) }):
		if errors.Is(err, child.ErrOrphaned) {
			return errors.Join(n.Close(), removeFiles(cfg.dir))
		}
		return errors.Join(err, n.Close())
	case <-n.Done():
		return errors.Join(n.Err(), n.Close())
	}
}

func answerOrder(n replica, o order) (a answer, err error) {
	if err := obey(n.Raft(), o); err != nil {
		a.Refusal = err.Error()
	}
	if a.Report, err = n.report(); err != nil {
		return a, err
	}
	a.Report.Snapshot, err = strconv.ParseUint(n.Raft().Stats()["last_snapshot_index"], 10, 64)
	return a, err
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
