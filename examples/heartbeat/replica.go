package main

import (
	"log/slog"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hashicorp/raft"
)

const nodeCount = 3

// A replica is a running node, with raftonce or without.
type replica interface {
	Raft() *raft.Raft
	Done() <-chan struct{} // closed if the node stops by itself
	Err() error
	Close() error
	report() (report, error)
}

type replicaConfig struct {
	id        int
	dir       string   // shared by the nodes; each has a directory in it
	addrs     addrList // by node id
	raftAddrs addrList // for -naive, where raft needs ports of its own
	logger    *slog.Logger
}

func nodeDir(dir string, id int) string {
	return filepath.Join(dir, "node"+strconv.Itoa(id))
}

// tuneRaft shortens the pause after a kill. The defaults suit a real network better.
func tuneRaft(c *raft.Config) {
	c.HeartbeatTimeout = 250 * time.Millisecond
	c.ElectionTimeout = c.HeartbeatTimeout
	c.LeaderLeaseTimeout = c.HeartbeatTimeout
}

// A report is a replica's account of itself.
type report struct {
	Leader   string // empty if unknown
	Applied  uint64 // Services reflects at least the entries through this index
	Snapshot uint64 // index of the newest snapshot
	Waiting  uint64 // acks offered and not yet delivered
	Dropped  uint64 // retries that raftonce kept from the services
	Services [serviceCount]state
}

func newServices() (services [serviceCount]*service) {
	for id := range services {
		services[id] = &service{id: byte(id)}
	}
	return services
}

// copyStates must not run beside Apply.
func copyStates(services [serviceCount]*service) (states [serviceCount]state) {
	for id, s := range services {
		states[id] = state{Beats: s.state.Beats, Checker: s.state.Checker.clone()}
	}
	return states
}
