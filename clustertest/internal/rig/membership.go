package rig

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/raftonce/raftonce/clustertest/internal/network"
)

// IDs returns the cluster's nodes, up or down, in a slice of its own.
func (r *Rig) IDs() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ids)
}

func (r *Rig) dir(id string) string { return filepath.Join(r.cfg.Dir, id) }

func (r *Rig) socket(id string) network.Socket {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sockets[id]
}

func (r *Rig) place(id string) place {
	p := place{ID: id, Dir: r.dir(id), Peers: map[string]string{}}
	for _, id := range r.IDs() {
		p.Peers[id] = r.socket(id).Addr().String()
	}
	return p
}

// reserve gives a host its address, unless it has one.
func (r *Rig) reserve(host string) error {
	if r.socket(host) != nil {
		return nil
	}
	socket, err := r.Net.Reserve()
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.sockets[host] = socket
	r.mu.Unlock()
	return r.Change(func(s *network.State) { s.Nodes[socket.Addr().String()] = host })
}

// enrol lists a node under the lowest free ID, so that sockets do not pile up in
// a long run. It starts nothing.
func (r *Rig) enrol() (id string, err error) {
	for i := 1; id == "" || r.taken(id); i++ {
		id = fmt.Sprint("n", i)
	}
	if err := r.reserve(id); err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids = append(r.ids, id)
	return id, nil
}

func (r *Rig) taken(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.ids, id) || slices.Contains(r.retired, id)
}

// Wipe kills a node, and deletes its files.
func (r *Rig) Wipe(id string) error {
	if err := r.Kill(id); err != nil {
		return err
	}
	r.Log.Printf("wipe %s", id)
	return r.world.erase(id)
}

// Add starts one more node, which joins by itself.
func (r *Rig) Add() (id string, err error) {
	if id, err = r.enrol(); err != nil {
		return "", err
	}
	r.Log.Printf("add %s", id)
	return id, r.Start(id)
}

// Remove is Expel, and then Discard.
func (r *Rig) Remove(id string) error {
	if err := r.Expel(id); err != nil {
		return err
	}
	return r.Discard(id)
}

// Expel takes a node out of raft's configuration. It starts and stops none.
func (r *Rig) Expel(id string) error {
	others := slices.DeleteFunc(r.IDs(), func(other string) bool { return other == id })
	if len(others) == 0 {
		return fmt.Errorf("%s is the only node", id)
	}
	r.Log.Printf("remove %s", id)
	tries := 0
	err := r.Poll(func() error {
		switch leader := r.Leading(); leader {
		case "":
			return errNoLeader
		case id:
			tries++
			return errors.Join(fmt.Errorf("%s still leads", id), r.Transfer(others[tries%len(others)]))
		default:
			if m := r.awake(leader); m != nil {
				return m.remove(id)
			}
			return errNoLeader
		}
	})
	if err != nil {
		return fmt.Errorf("remove %s: %w", id, err)
	}
	return nil
}

// Discard wipes a node that has been expelled, and frees its ID.
func (r *Rig) Discard(id string) error {
	err := r.Wipe(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids = slices.DeleteFunc(r.ids, func(other string) bool { return other == id })
	return err
}

// Ready is nil if the node is awake, and its Node.Ready is.
func (r *Rig) Ready(id string) error {
	m := r.awake(id)
	if m == nil {
		return fmt.Errorf("%s is down or frozen", id)
	}
	s, err := m.status()
	if err == nil && s.Unready != "" {
		err = fmt.Errorf("%s: %s", id, s.Unready)
	}
	return err
}

// AwaitReady waits for Ready.
func (r *Rig) AwaitReady(id string) error { return r.Poll(func() error { return r.Ready(id) }) }
