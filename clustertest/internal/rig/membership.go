package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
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

func (r *Rig) socket(id string) *net.TCPListener {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sockets[id]
}

func (r *Rig) peers() map[string]string {
	peers := map[string]string{}
	for _, id := range r.IDs() {
		peers[id] = r.socket(id).Addr().String()
	}
	return peers
}

// enrol lists a node under the lowest free ID, so that sockets do not pile up in
// a long run. It starts nothing.
func (r *Rig) enrol() (id string, err error) {
	for i := 1; id == "" || slices.Contains(r.IDs(), id); i++ {
		id = fmt.Sprint("n", i)
	}
	socket := r.socket(id)
	if socket == nil {
		if socket, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
			return "", err
		}
	}
	r.mu.Lock()
	r.ids, r.sockets[id] = append(r.ids, id), socket
	r.mu.Unlock()
	return id, r.Change(func(s *network.State) { s.Nodes[socket.Addr().String()] = id })
}

// Wipe kills a node, and deletes its files.
func (r *Rig) Wipe(id string) error {
	if err := r.Kill(id); err != nil {
		return err
	}
	r.Log.Printf("wipe %s", id)
	return os.RemoveAll(r.dir(id))
}

// Add starts one more node, which joins by itself.
func (r *Rig) Add() (id string, err error) {
	if id, err = r.enrol(); err != nil {
		return "", err
	}
	r.Log.Printf("add %s", id)
	return id, r.Start(id)
}

// Remove takes a node out of raft's configuration, and then wipes it.
func (r *Rig) Remove(id string) error {
	others := slices.DeleteFunc(r.IDs(), func(other string) bool { return other == id })
	if len(others) == 0 {
		return fmt.Errorf("%s is the only node", id)
	}
	r.Log.Printf("remove %s", id)
	tries := 0
	err := Poll(func() error {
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
	err = r.Wipe(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids = others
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
func (r *Rig) AwaitReady(id string) error { return Poll(func() error { return r.Ready(id) }) }
