// Package rig runs the nodes of a test cluster, inflicts faults on them, and
// compares them.
package rig

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os/exec"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/network"
)

// Patience bounds every wait. Only a test that is failing uses it up.
const Patience = 30 * time.Second

// Config describes a cluster. Package clustertest documents the first fields.
type Config struct {
	Nodes     int
	Service   func(id string) raftonce.Service
	Configure func(*raftonce.Config)
	State     func(raftonce.Service) string

	Dir string
	// Command, if set, returns a process that will call [Serve].
	Command func() *exec.Cmd
}

// A member is one life of a node.
type member interface {
	status() (status, error)
	barrier() (index uint64, err error)
	snapshot() error
	transfer(to string) error
	remove(id string) error
	capture() (*capture, error)
	// sync tells the member of the faults in force.
	sync(network.State) error
	stop(gently bool) error
}

// Rig is safe for concurrent use, but only one goroutine may start or stop a
// given node, or change the membership, at a time.
type Rig struct {
	Net     *network.Network
	Log     *Log
	Journal *Journal

	cfg Config

	mu      sync.Mutex
	ids     []string                    // of the cluster's nodes, up or down
	sockets map[string]*net.TCPListener // of every node that there has been
	members map[string]member           // those that are up
	stalled map[string]status           // the leader's, when a transfer to that node last failed
}

// New reserves the nodes' addresses, and starts none.
func New(cfg Config) (*Rig, error) {
	r := &Rig{
		Net: network.New(), Log: new(Log), Journal: newJournal(), cfg: cfg,
		sockets: map[string]*net.TCPListener{}, members: map[string]member{}, stalled: map[string]status{},
	}
	r.Net.Change(func(s *network.State) { s.Suspended = cfg.Command != nil })
	for range cfg.Nodes {
		if _, err := r.enrol(); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

// StartAll starts every node, and waits for a leader.
func (r *Rig) StartAll() error {
	for _, id := range r.IDs() {
		if err := r.Start(id); err != nil {
			return err
		}
	}
	_, err := r.Leader()
	return err
}

// Start starts a node that is down, on its old directory, with a new service.
func (r *Rig) Start(id string) error {
	r.Log.Printf("start %s", id)
	m, err := r.launch(place{ID: id, Dir: r.dir(id), Peers: r.peers()})
	if err != nil {
		return fmt.Errorf("start %s: %w", id, err)
	}
	r.mu.Lock()
	r.members[id] = m
	r.mu.Unlock()
	return r.Change(func(s *network.State) { delete(s.Down, id) })
}

func (r *Rig) launch(p place) (member, error) {
	if r.cfg.Command != nil {
		return startProcess(r.cfg.Command(), boot{p, r.Net.State()}, r.socket(p.ID), r.Journal, r.Log)
	}
	return startLocal(r.cfg, p, r.socket(p.ID), r.Net, r.Journal, r.Log)
}

func (r *Rig) member(id string) member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members[id]
}

// awake returns nil if the node is down or frozen.
func (r *Rig) awake(id string) member {
	if r.Net.State().Frozen[id] {
		return nil
	}
	return r.member(id)
}

// Awake reports whether a node is neither down nor frozen.
func (r *Rig) Awake(id string) bool { return r.awake(id) != nil }

// Local returns a node that is up in this process, and its service, or nils.
func (r *Rig) Local(id string) (*raftonce.Node, raftonce.Service) {
	if l, ok := r.member(id).(*local); ok {
		return l.node, l.spy.Service
	}
	return nil, nil
}

// ClientConfig connects a client through the network, from the named host.
func (r *Rig) ClientConfig(host string) raftonce.ClientConfig {
	cfg := raftonce.ClientConfig{
		Dial:   r.Net.Client(host).Dial,
		Logger: newLogger(r.Log, slog.LevelDebug).With("client", host),
	}
	for _, id := range r.IDs() {
		cfg.Addrs = append(cfg.Addrs, r.socket(id).Addr().String())
	}
	return cfg
}

// Close kills every node, and releases the addresses.
func (r *Rig) Close() error {
	r.mu.Lock()
	members := r.members
	r.members = map[string]member{}
	r.mu.Unlock()

	errs := make([]error, len(r.IDs()))
	var killing sync.WaitGroup
	for i, id := range r.IDs() {
		if m := members[id]; m != nil {
			killing.Go(func() { errs[i] = m.stop(false) })
		}
	}
	killing.Wait()
	r.Net.Close()
	for _, socket := range r.sockets {
		_ = socket.Close()
	}
	return errors.Join(errs...)
}
