package rig

import (
	"errors"
	"fmt"
	"slices"

	"github.com/raftonce/raftonce/clustertest/internal/network"
)

// Kill crashes a node, if it is up.
func (r *Rig) Kill(id string) error { return r.stop(id, false) }

// Stop closes a node, if it is up, as an operator would.
func (r *Rig) Stop(id string) error {
	if err := r.Freeze(id, false); err != nil {
		return err
	}
	return r.stop(id, true)
}

func (r *Rig) stop(id string, gently bool) error {
	r.mu.Lock()
	m := r.members[id]
	delete(r.members, id)
	r.mu.Unlock()
	if m == nil {
		return nil
	}
	defer r.noteFailure(id, m)
	down := func(s *network.State) {
		s.Down[id] = true
		delete(s.Frozen, id)
	}
	if gently {
		r.Log.Printf("stop %s", id)
		return errors.Join(m.stop(true), r.Change(down))
	}
	r.Log.Printf("kill %s", id)
	// Whoever sees a connection break must find the next dial refused.
	refused := r.Change(func(s *network.State) { s.Down[id] = true })
	if l := localOf(m); l != nil {
		l.host.Unplug()
		r.Net.Change(down) // a crash takes a while to wind down, and the news must not wait
	}
	return errors.Join(refused, m.stop(false), r.Change(down))
}

// noteFailure keeps the failure of a node that was stopped before anyone asked it.
// That of a process is lost with it.
func (r *Rig) noteFailure(id string, m member) {
	if l := localOf(m); l != nil && l.inside.Machine.Err() != nil && !l.excused(l.inside.Machine.Err()) {
		r.Journal.failed(id, l.inside.Machine.Err())
	}
}

// Freeze freezes or thaws a node, if it is up.
func (r *Rig) Freeze(id string, frozen bool) error {
	if s := r.Net.State(); !r.Up(id) || s.Down[id] || s.Frozen[id] == frozen {
		return nil
	}
	r.Log.Printf("%s %s", map[bool]string{true: "freeze", false: "thaw"}[frozen], id)
	return r.Change(func(s *network.State) { s.Frozen[id] = frozen })
}

// Cut cuts links.
func (r *Rig) Cut(links ...network.Link) error {
	r.Log.Printf("cut %v", links)
	return r.Change(func(s *network.State) {
		for _, l := range links {
			s.Cut[l] = true
		}
	})
}

// Border returns the links between the nodes of side and all other nodes.
func (r *Rig) Border(side ...string) (links []network.Link) {
	for _, in := range side {
		for _, out := range r.IDs() {
			if !slices.Contains(side, out) {
				links = append(links, network.Link{From: in, To: out}, network.Link{From: out, To: in})
			}
		}
	}
	return links
}

// Mend mends links.
func (r *Rig) Mend(links ...network.Link) error {
	r.Log.Printf("mend %v", links)
	return r.Change(func(s *network.State) {
		for _, l := range links {
			delete(s.Cut, l)
		}
	})
}

// Heal mends every cut.
func (r *Rig) Heal() error {
	r.Log.Printf("heal")
	return r.Change(func(s *network.State) { clear(s.Cut) })
}

// Change changes the network's state, for every node.
func (r *Rig) Change(edit func(*network.State)) (err error) {
	r.Net.Change(edit)
	for _, id := range r.IDs() {
		if m := r.member(id); m != nil {
			err = errors.Join(err, m.sync(r.Net.State()))
		}
	}
	return err
}

// Snapshot makes a node take a snapshot, and drop the log that it covers.
func (r *Rig) Snapshot(id string) error {
	m := r.awake(id)
	if m == nil {
		return fmt.Errorf("snapshot %s: it is down or frozen", id)
	}
	r.Log.Printf("snapshot %s", id)
	return m.snapshot()
}
