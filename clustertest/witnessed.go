package clustertest

import (
	"fmt"
	"path/filepath"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

// witnessedGroup is what a schedule runs. It keeps hold of the group's members.
type witnessedGroup struct {
	wrap.Inner
	witness *load.Witness
	probe   *probe.Service
}

func newWitnessedGroup(service raftonce.Service) raftonce.Service {
	if service == nil {
		return nil // which raftonce.Start refuses
	}
	g := &witnessedGroup{witness: load.NewWitness(service), probe: new(probe.Service)}
	g.Service = raftonce.Group(g.witness, g.probe)
	return g
}

// witnessed returns the configuration under which a schedule runs cfg. preset has its
// say on each node's configuration before the user does.
func (cfg Config) witnessed(preset func(*raftonce.Config)) Config {
	outer := cfg
	outer.Service = func(id string) raftonce.Service {
		if cfg.Service == nil {
			return newWitnessedGroup(new(load.Chain))
		}
		return newWitnessedGroup(cfg.Service(id))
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
	if cfg.State != nil {
		outer.State = func(s raftonce.Service) string {
			g := s.(*witnessedGroup)
			return fmt.Sprint(cfg.State(g.witness.Service), "; ", g.witness, "; ", g.probe)
		}
	}
	if cfg.Invariant != nil {
		outer.Invariant = func(s raftonce.Service) error { return cfg.Invariant(s.(*witnessedGroup).witness.Service) }
	}
	return outer
}
