package clustertest

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
	"github.com/raftonce/raftonce/internal/wire"
)

// Config describes a service and its cluster. Its functions may be called from
// several goroutines at once.
type Config struct {
	// Nodes is the size of the cluster. The default is 3, and [Simulate] draws one
	// from 1 to 5. Their IDs are "n1", "n2" and so on.
	Nodes int

	// Service returns a new service in its initial state. It is called each
	// time that a node starts, and to compare snapshots whose bytes differ.
	Service func(id string) raftonce.Service

	// Configure may change a node's configuration, each time that it starts.
	// Addr, Listener and Dial belong to the kit, and in [Simulate] so does
	// StallTimeout. A TuneRaft sees the kit's
	// timeouts: 400 ms for heartbeats and elections, or what [Simulate] has drawn.
	// Set Effects here to have your own handler get your service's effects.
	Configure func(*raftonce.Config)

	// State describes a service that is at rest, in a form that is equal on
	// equal replicas. Without it, two services are equal if their snapshots have
	// the same bytes, or restore to values that are equal by reflect.DeepEqual.
	State func(raftonce.Service) string

	// Invariant returns an error if a service's state is one that must never be, as
	// when money is not conserved. It is called on every replica, after each call of the
	// service that may have changed its state, and must not change that itself.
	Invariant func(raftonce.Service) error

	// Queries are what [CheckService] asks after each command. A [Run] takes its
	// own from [Schedule].Query.
	Queries [][]byte
}

func (cfg Config) check() error {
	if cfg.Nodes < 0 || cfg.Nodes > wire.MaxMembers {
		return fmt.Errorf("Config.Nodes is %d; it must be from 1 to %d, or 0 for the default", cfg.Nodes, wire.MaxMembers)
	}
	if cfg.Service == nil {
		return errors.New("Config.Service is nil; give a function that returns a new service")
	}
	return nil
}

func (cfg Config) rig(dir string) rig.Config {
	return rig.Config{
		Nodes: cmp.Or(cfg.Nodes, 3), Service: cfg.Service, Configure: cfg.Configure, State: cfg.State, Invariant: cfg.Invariant,
		Tempo: tempo.Real, Dir: dir,
	}
}
