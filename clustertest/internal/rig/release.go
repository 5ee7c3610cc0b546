package rig

import (
	"fmt"
	"slices"

	"github.com/raftonce/raftonce/internal/wire"
)

// This file rolls a simulated cluster from Config.Previous to its own release.

func (s *Simulation) release(id string) Config {
	if slices.Contains(s.Outdated(), id) {
		return *s.cfg.Previous
	}
	return s.cfg
}

// AwaitFormat waits until a new cluster has left format 1, at which a release may not reword an error.
func (s *Simulation) AwaitFormat() error {
	return s.Poll(func() error {
		for _, id := range s.IDs() {
			if l := s.life(id); l == nil || l.inside.Machine.Progress().Versions.Format < wire.Format {
				return fmt.Errorf("%s has not reached format %d", id, wire.Format)
			}
		}
		return nil
	})
}

// Outdated returns the nodes that start on the previous release.
func (s *Simulation) Outdated() []string {
	s.machines.Lock()
	defer s.machines.Unlock()
	return slices.Clone(s.outdated)
}

// Deploy has a node that is down start on the new release from now on.
func (s *Simulation) Deploy(id string) {
	s.machines.Lock()
	defer s.machines.Unlock()
	if i := slices.Index(s.outdated, id); i >= 0 {
		s.Log.Printf("deploy the new release on %s", id)
		s.outdated = slices.Delete(s.outdated, i, i+1)
	}
}

// Switched reports whether a node is up, and has the new release's version.
func (s *Simulation) Switched(id string) bool {
	l := s.life(id)
	return l != nil && l.node.Status().ServiceVersion >= s.cfg.Version
}

// Switch has the leader of attached nodes raise the versions to its own.
func (s *Simulation) Switch() error {
	return s.askLeader(func(l *life) error {
		return l.bounded(func() error { return l.node.Upgrade(l.host.Life()) })
	})
}

// AwaitSwitch waits until every node has the new release's version.
func (s *Simulation) AwaitSwitch() error {
	return s.Poll(func() error {
		for _, id := range s.IDs() {
			if !s.Switched(id) {
				return fmt.Errorf("every node runs the new release, and %s has not reached version %d", id, s.cfg.Version)
			}
		}
		return nil
	})
}
