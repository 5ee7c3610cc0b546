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
	RaftonceBolt    Name = "raftonce-bolt"    // a service on disk, which appends a row for each command
	RaftonceScatter Name = "raftonce-scatter" // likewise, with the rows all over its table
	Raft            Name = "raft"
	RaftTuned       Name = "raft-tuned"
	Dragonboat      Name = "dragonboat"
	NATS            Name = "nats"
	Echo            Name = "echo" // no replicas and no disk: a connection for each command in flight
)

// Names lists every system.
var Names = []Name{Raftonce, Raft, RaftTuned, Dragonboat, NATS, RaftonceClients, Echo, RaftonceSlow, RaftonceWAL, RaftonceBolt, RaftonceScatter}

var starters = map[Name]func(ctx context.Context, dir string, inFlight int) (running, error){
	Raftonce:        raftonceSetup{}.start,
	RaftonceClients: raftonceSetup{clientEach: true}.start,
	RaftonceWAL:     raftonceSetup{adjust: useWAL}.start,
	RaftonceSlow:    raftonceSetup{adjust: slowSyncs}.start,
	RaftonceBolt:    raftonceSetup{onDisk: true}.start,
	RaftonceScatter: raftonceSetup{onDisk: true, scattered: true}.start,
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

// counted is a replica's state machine.
type counted interface{ Applied() uint64 }

func countsOf(replicas []counted) func() ([]uint64, error) {
	return func() (counts []uint64, _ error) {
		for _, replica := range replicas {
			counts = append(counts, replica.Applied())
		}
		return counts, nil
	}
}

type counters [Replicas]counter.Counter

func (c *counters) applied() ([]uint64, error) {
	var replicas []counted
	for i := range c {
		replicas = append(replicas, &c[i])
	}
	return countsOf(replicas)()
}
