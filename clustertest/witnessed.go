package clustertest

import (
	"fmt"
	"path/filepath"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

// witnessedGroup is what a schedule runs. It keeps hold of the group's members.
type witnessedGroup struct {
	wrap.Inner
	user    raftonce.Service
	witness *load.Witness
	probe   *probe.Service
}

func newWitnessedGroup(user raftonce.Service) raftonce.Service {
	if user == nil {
		return nil // which raftonce.Start refuses
	}
	g := &witnessedGroup{user: user, witness: load.NewWitness(user), probe: new(probe.Service)}
	g.Service = raftonce.Group(g.witness, g.probe)
	if durable, ok := user.(raftonce.Durable); ok {
		g.witness.Service = stateless{wrap.Inner{Service: user}}
		return &durableGroup{witnessedGroup: g, Durable: durable}
	}
	return g
}

func groupOf(s raftonce.Service) *witnessedGroup {
	if g, ok := s.(*durableGroup); ok {
		return g.witnessedGroup
	}
	return s.(*witnessedGroup)
}

// witnessed returns the configuration under which a schedule runs cfg. preset has its
// say on each node's configuration before the user does.
func (cfg Config) witnessed(dir string, preset func(*raftonce.Config)) rig.Config {
	inner := cfg.rig(dir)
	outer := inner
	outer.Service = func(id, dir string) (raftonce.Service, error) {
		if !cfg.hasService() {
			return newWitnessedGroup(&load.Chain{Second: cfg.Version >= 2}), nil
		}
		service, err := cfg.open(id, dir)
		return newWitnessedGroup(service), err
	}
	outer.Configure = func(c *raftonce.Config) {
		shared := filepath.Dir(c.Dir)
		preset(c)
		repeatsFor := c.Limits.KeyRetention
		if cfg.Configure != nil {
			cfg.Configure(c)
		}
		if c.Limits.KeyRetention > 0 { // a key that had been forgotten would look like a command that ran twice
			c.Limits.KeyRetention = max(c.Limits.KeyRetention, repeatsFor)
		}
		c.Effects = probe.Handler(shared, c.Effects)
		if check := c.Check; check != nil {
			c.Check = func(cmd []byte) error {
				if probe.Owns(cmd) {
					return nil
				}
				return check(cmd)
			}
		}
	}
	if cfg.State != nil || cfg.Durable != nil {
		outer.State = func(s raftonce.Service) string {
			g, user := groupOf(s), ""
			if inner.State != nil {
				user = inner.State(g.user)
			}
			return fmt.Sprint(user, "; ", g.witness, "; ", g.probe)
		}
	}
	if cfg.Invariant != nil {
		outer.Invariant = func(s raftonce.Service) error { return inner.Invariant(groupOf(s).user) }
	}
	return outer
}
