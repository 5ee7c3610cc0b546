// Package rig runs the nodes of a test cluster, inflicts faults on them, and
// compares them.
package rig

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"sync"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// Config describes a cluster. Package clustertest documents the first fields.
type Config struct {
	Nodes     int
	Service   func(id, dir string) (raftonce.Service, error) // dir is the node's, or empty for a service in memory
	Version   uint64
	Configure func(*raftonce.Config)
	State     func(raftonce.Service) string
	Invariant func(raftonce.Service) error
	Previous  *Config // only a simulation runs it

	Tempo tempo.Tempo
	Dir   string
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

// A world is where nodes run, and keep what they store.
type world interface {
	launch(place) (member, error)
	erase(id string) error
}

// Rig is safe for concurrent use, but only one goroutine may start or stop a
// given node, or change the membership, at a time.
type Rig struct {
	Net     *network.Network
	Log     *Log
	Journal *Journal

	Tempo tempo.Tempo

	cfg    Config
	world  world
	closed chan struct{}

	mu      sync.Mutex
	ids     []string                  // of the cluster's nodes, up or down
	retired []string                  // IDs that are not to be used again
	sockets map[string]network.Socket // of every node that there has been
	members map[string]member         // those that are up
	stalled map[string]status         // the leader's, when a transfer to that node last failed
}

// New reserves the addresses of nodes on real sockets and files, and starts none.
func New(cfg Config) (*Rig, error) {
	r, err := newRig(cfg, network.Loopback{})
	if err == nil {
		r.world = realWorld{r}
	}
	return r, err
}

func newRig(cfg Config, medium network.Medium) (*Rig, error) {
	log := new(Log)
	r := &Rig{
		Net: network.New(medium), Log: log, Journal: newJournal(log), Tempo: cfg.Tempo, cfg: cfg, closed: make(chan struct{}),
		sockets: map[string]network.Socket{}, members: map[string]member{}, stalled: map[string]status{},
	}
	r.Net.Change(func(s *network.State) { s.Suspended = cfg.Command != nil })
	for range cfg.Nodes {
		if _, err := r.enrol(); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

type realWorld struct{ *Rig }

func (r realWorld) launch(p place) (member, error) {
	socket := r.socket(p.ID)
	if r.cfg.Command != nil {
		return startProcess(r.cfg.Command(), boot{p, r.Net.State()}, socket.(*net.TCPListener), r.Journal, r.Log)
	}
	return startLocal(r.cfg, p, socket, r.Net.Node(p.ID), r.Journal, r.Log)
}

func (r realWorld) erase(id string) error { return os.RemoveAll(r.dir(id)) }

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
	m, err := r.world.launch(r.place(id))
	if err != nil {
		return fmt.Errorf("start %s: %w", id, err)
	}
	r.mu.Lock()
	r.members[id] = m
	r.mu.Unlock()
	return r.Change(func(s *network.State) {
		l := localOf(m)
		s.Down[id] = l != nil && l.unplugged() // it can crash as it starts
	})
}

// Up reports whether a node has been started, and not killed or stopped since.
func (r *Rig) Up(id string) bool { return r.member(id) != nil }

func (r *Rig) member(id string) member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members[id]
}

// awake returns nil if the node is down or frozen.
func (r *Rig) awake(id string) member {
	if s := r.Net.State(); s.Frozen[id] || s.Down[id] {
		return nil
	}
	return r.member(id)
}

// Awake reports whether a node is neither down nor frozen.
func (r *Rig) Awake(id string) bool { return r.awake(id) != nil }

// Local returns a node that is up in this process, and its service, or nils.
func (r *Rig) Local(id string) (*raftonce.Node, raftonce.Service) {
	if l := localOf(r.member(id)); l != nil {
		return l.node, l.spy.Service
	}
	return nil, nil
}

// Query calls Node.Query on any one node, if that is awake and in this process.
func (r *Rig) Query(ctx context.Context, query []byte) ([]byte, error) {
	ids := r.IDs()
	if l := localOf(r.awake(ids[rand.N(len(ids))])); l != nil {
		if answer, err := l.node.Query(ctx, query); !l.unplugged() {
			return answer, err
		}
	}
	return nil, fmt.Errorf("%w: the caller is down with its node", raftonce.ErrNotApplied)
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
	close(r.closed)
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
