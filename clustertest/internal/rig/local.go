package rig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wal"
)

// place is where a node runs.
type place struct {
	ID, Dir string
	Peers   map[string]string
}

// local is a member in this process. It is its node's listener, which is how it
// gets inside.
type local struct {
	*network.Listener
	place
	host     *network.Host
	reporter reporter
	describe func(raftonce.Service) string
	patience time.Duration
	now      func() time.Time
	stores   func(*storage.Stores)
	segments *disk.Real // nil in a simulation, and with a user's LogStore
	spy      *spy
	excused  func(error) bool // reports whether the kit has caused a machine's error
	fence    *fence           // nil unless the service is a user's Durable
	node     *raftonce.Node
	inside   harness.Inside

	closing atomic.Bool   // it is being stopped gently, which unplugs it too
	led     atomic.Uint64 // the last term reported
}

var _ harness.Hooks = (*local)(nil)

func startLocal(cfg Config, p place, socket network.Socket, host *network.Host, to reporter, log io.Writer) (*local, error) {
	l, nodeConfig, err := newLocal(cfg, p, socket, host, to, log)
	if err != nil {
		return nil, err
	}
	if nodeConfig.LogStore == nil {
		l.segments = &disk.Real{Dir: wal.SystemDir(filepath.Join(nodeConfig.Dir, storage.LogDir))}
		l.stores = func(given *storage.Stores) { given.Segments = l.segments }
	}
	if l.node, err = raftonce.Start(nodeConfig); err != nil {
		return l, errors.Join(err, l.fence.close())
	}
	return l, nil
}

// newLocal returns a member with no node yet, and the configuration of one.
func newLocal(cfg Config, p place, socket network.Socket, host *network.Host, to reporter, log io.Writer) (_ *local, _ raftonce.Config, err error) {
	l := &local{place: p, host: host, reporter: to, describe: cfg.State, patience: cfg.Tempo.Patience, now: time.Now, stores: func(*storage.Stores) {}}
	l.excused = func(err error) bool { return errors.Is(err, errCrashed) }
	service, err := cfg.Service(p.ID, p.Dir)
	if err != nil {
		return nil, raftonce.Config{}, err
	}
	if l.Listener, err = host.Listen(socket); err != nil {
		return nil, raftonce.Config{}, errors.Join(err, wrap.Release(service))
	}
	nodeConfig := raftonce.Config{
		ID: p.ID, Dir: p.Dir, Peers: maps.Clone(p.Peers), Service: service, ServiceVersion: cfg.Version,
		Logger: newLogger(log, slog.LevelInfo),
	}
	if cfg.Configure != nil {
		cfg.Configure(&nodeConfig)
	}
	nodeConfig.Listener, nodeConfig.Dial, nodeConfig.TuneRaft = l, host.Dial, l.tune(cfg.Tempo.Heartbeat, nodeConfig.TuneRaft)
	if nodeConfig.Service != nil {
		l.spy = &spy{Inner: wrap.Inner{Service: nodeConfig.Service}, id: p.ID, reporter: to, invariant: cfg.Invariant}
		nodeConfig.Service = l.spy
		if _, durable := l.spy.Service.(raftonce.Durable); durable {
			l.fence = newFence(l.spy, l.spy.Service, func() bool { return l.unplugged() && !l.closing.Load() })
			nodeConfig.Service = l.fence
		}
	}
	return l, nodeConfig, nil
}

// localOf returns nil unless m runs in this process.
func localOf(m member) *local {
	if near, ok := m.(interface{ itself() *local }); ok {
		return near.itself()
	}
	return nil
}

func (l *local) itself() *local  { return l }
func (l *local) unplugged() bool { return l.host.Life().Err() != nil }

// tune sets raft's timeouts, and leaves the last word to the user.
func (l *local) tune(heartbeat time.Duration, user func(*raft.Config)) func(*raft.Config) {
	return func(c *raft.Config) {
		// The lease is left alone, so that it follows the heartbeat.
		c.HeartbeatTimeout, c.ElectionTimeout, c.CommitTimeout = heartbeat, heartbeat, heartbeat/20
		if user != nil {
			user(c)
		}
		c.Logger = stalling{c.Logger, l.host}
	}
}

func (l *local) WrapTransport(inner raft.Transport) raft.Transport {
	return l.host.Transport(inner, func(term uint64) {
		if l.led.Swap(term) != term {
			l.reporter.led(l.ID, term)
		}
	})
}

func (l *local) Stores(given *storage.Stores) { l.stores(given) }

func (l *local) Now() time.Time { return l.now() }

func (l *local) Started(inside harness.Inside) {
	l.inside = inside
	l.spy.machine.Store(inside.Machine)
}

// status is how a member is doing.
type status struct {
	Leads       bool
	Term, Index uint64
	LastIndex   uint64 // of its log
	Unready     string // what Node.Ready says, if anything
}

func (l *local) status() (status, error) {
	if err := l.node.Err(); err != nil && l.segments != nil && l.segments.Failed() {
		return status{Unready: err.Error()}, nil
	}
	if err := cmp.Or(l.inside.Machine.Err(), l.node.Err()); err != nil {
		return status{}, fmt.Errorf("%s: %w", l.ID, err)
	}
	own := l.node.Status()
	if own.DivergedAt != 0 {
		l.reporter.diverged(l.ID, own.DivergedAt)
	}
	s := status{Leads: l.node.Raft().State() == raft.Leader, Term: own.Term, Index: own.Applied, LastIndex: l.node.Raft().LastIndex()}
	if err := l.node.Ready(); err != nil {
		s.Unready = err.Error()
	}
	return s, nil
}

// await bounds the wait for a future, which raft may leave hanging at shutdown.
func (l *local) await(ask func(*raft.Raft) raft.Future) error {
	return l.bounded(func() error { return raftapi.Await(l.host.Life(), ask(l.node.Raft())) })
}

func (l *local) bounded(call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		if err == nil && l.unplugged() { // its disk may not have what it believes
			return fmt.Errorf("%s has crashed", l.ID)
		}
		return err
	case <-l.node.Done():
		return l.node.Err()
	case <-time.After(l.patience):
		return fmt.Errorf("raft on %s has not answered after %v", l.ID, l.patience)
	}
}

func (l *local) barrier() (uint64, error) {
	err := l.await(func(r *raft.Raft) raft.Future { return r.Barrier(l.patience) })
	return l.inside.Machine.Progress().Index, err
}

func (l *local) transfer(to string) error {
	for _, s := range l.node.Raft().GetConfiguration().Configuration().Servers {
		if string(s.ID) == to && s.Suffrage == raft.Voter {
			return l.await(func(r *raft.Raft) raft.Future { return r.LeadershipTransferToServer(s.ID, s.Address) })
		}
	}
	return fmt.Errorf("%s is not a voter", to)
}

func (l *local) remove(id string) error {
	return l.await(func(r *raft.Raft) raft.Future { return r.RemoveServer(raft.ServerID(id), 0, l.patience) })
}

func (l *local) snapshot() error {
	if err := l.bounded(func() error { return l.inside.Snapshot(0) }); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return err
	}
	return nil
}

// sync has nothing to do: the rig's network is this member's too.
func (*local) sync(network.State) error { return nil }

func (l *local) stop(gently bool) error {
	if gently {
		l.closing.Store(true)
		return errors.Join(l.node.Close(), l.fence.close())
	}
	l.host.Unplug()
	return errors.Join(l.crashInside(), l.fence.close())
}

func (l *local) crashInside() error {
	if err := l.inside.Crash(); !errors.Is(err, errCrashed) {
		return err
	}
	return nil
}
