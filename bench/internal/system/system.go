// Package system runs raftonce and its peers, each as three replicas and their
// callers in one process, with loopback TCP and fsync.
//
// A trial has a process to itself, which is then killed. So nothing is closed.
package system

import (
	"context"

	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
)

// Replicas is the size of every cluster.
const Replicas = 3

// Name names a system with its settings.
type Name string

// The systems.
const (
	Raftonce        Name = "raftonce"
	RaftonceClients Name = "raftonce-clients" // a client for each command in flight
	RaftonceWAL     Name = "raftonce-wal"     // raft-wal in place of our own log
	RaftonceSlow    Name = "raftonce-slow"    // every sync of the log takes SlowSync
	Raft            Name = "raft"
	RaftTuned       Name = "raft-tuned"
	Dragonboat      Name = "dragonboat"
	NATS            Name = "nats"
	Echo            Name = "echo" // no replicas and no disk: a connection for each command in flight
)

// Names lists every system.
var Names = []Name{Raftonce, Raft, RaftTuned, Dragonboat, NATS, RaftonceClients, Echo, RaftonceSlow, RaftonceWAL}

var starters = map[Name]func(ctx context.Context, dir string, inFlight int) (running, error){
	Raftonce:        raftonceSetup{}.start,
	RaftonceClients: raftonceSetup{clientEach: true}.start,
	RaftonceWAL:     raftonceSetup{adjust: useWAL}.start,
	RaftonceSlow:    raftonceSetup{adjust: slowSyncs}.start,
	Echo:            startEcho,
	Raft:            raftSetup{}.start,
	RaftTuned:       raftSetup{tuned: true}.start,
	Dragonboat:      startDragonboat,
	NATS:            startNATS,
}

// running is a system that has a leader.
type running struct {
	callers []load.Caller
	applied func() ([]uint64, error) // by each replica
}

type counters [Replicas]counter.Counter

func (c *counters) applied() ([]uint64, error) {
	counts := make([]uint64, len(c))
	for i := range c {
		counts[i] = c[i].Applied()
	}
	return counts, nil
}
