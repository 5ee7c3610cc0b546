package clustertest

import (
	"cmp"
	"errors"
	"fmt"
	"os"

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

	// Durable stands in for Service, for one that keeps its state on disk. It opens the
	// database in dir, which is the node's own and is wiped with it. The kit closes a
	// raftonce.Durable that is an io.Closer, when its node has stopped; after a crash, with
	// no Commit first. Its snapshots differ among replicas, so only State compares them.
	Durable func(dir string) (raftonce.Service, error)

	// Version is the service's raftonce.Config.ServiceVersion. A new cluster switches
	// to it before its first command, and so does [CheckService].
	Version uint64

	// Previous is the release before this one. With it, [Simulate] starts each cluster on
	// that, and upgrades one node after another under the faults. A node goes by the Service or
	// Durable, Version, Configure and Invariant of the release that it runs. The rest of the kit ignores it.
	Previous *Config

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

	// Links names lanes of the service. With any, [Simulate] runs clusters in pairs, and links
	// each of these lanes both ways, under its own name. Where a link stops after a restore,
	// the kit resets it. Elsewhere, set raftonce.Config.Links in Configure.
	Links []string

	// Queries are what [CheckService] asks after each command. A [Run] takes its
	// own from [Schedule].Query.
	Queries [][]byte
}

func (cfg Config) hasService() bool { return cfg.Service != nil || cfg.Durable != nil }

func (cfg Config) check() error {
	if !cfg.hasService() {
		return errors.New("Config.Service is nil; give a function that returns a new service")
	}
	return cfg.checkBuiltIn()
}

// checkBuiltIn is check for a call that has a service of its own to fall back on.
func (cfg Config) checkBuiltIn() error {
	if cfg.Nodes < 0 || cfg.Nodes > wire.MaxMembers {
		return fmt.Errorf("Config.Nodes is %d; it must be from 1 to %d, or 0 for the default", cfg.Nodes, wire.MaxMembers)
	}
	if cfg.Service != nil && cfg.Durable != nil {
		return errors.New("Config.Service and Config.Durable are both set; give one")
	}
	return nil
}

// checkFollows returns an error unless cfg can be the release after old.
func (cfg Config) checkFollows(old Config) error {
	if err := cfg.check(); err != nil {
		return err
	}
	if err := old.check(); err != nil {
		return fmt.Errorf("in the old release, %w", err)
	}
	if cfg.Version < old.Version {
		return fmt.Errorf("the new release has Version %d, and the old one %d; a version cannot go down", cfg.Version, old.Version)
	}
	return nil
}

// open returns a node's service.
func (cfg Config) open(id, dir string) (service raftonce.Service, err error) {
	if cfg.Durable == nil {
		service = cfg.Service(id)
	} else if err = os.MkdirAll(dir, 0o700); err == nil {
		service, err = cfg.Durable(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("Config.Durable: %w", err)
	}
	if plain, ok := service.(FSM); ok {
		service = plain.keepingDurable()
	}
	if _, durable := service.(raftonce.Durable); cfg.Durable != nil && !durable {
		return nil, fmt.Errorf("Config.Durable has returned a %T, which is no raftonce.Durable", service)
	}
	return service, nil
}

func (cfg Config) rig(dir string) rig.Config {
	c := rig.Config{Nodes: cmp.Or(cfg.Nodes, 3), Service: cfg.open, Version: cfg.Version, Configure: cfg.Configure, Tempo: tempo.Real, Dir: dir}
	if cfg.State != nil {
		c.State = func(s raftonce.Service) string { return cfg.State(asGiven(s)) }
	}
	if cfg.Invariant != nil {
		c.Invariant = func(s raftonce.Service) error { return cfg.Invariant(asGiven(s)) }
	}
	return c
}
