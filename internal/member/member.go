// Package member makes a process a member of a cluster. It runs raft on the
// node's disk and port, founds or joins the cluster, admits others, and keeps the
// log short. It knows nothing of commands.
package member

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/bell"
	"github.com/raftonce/raftonce/internal/compact"
	"github.com/raftonce/raftonce/internal/failover"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/peer"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/transport"
)

// Config is what a Member needs.
type Config struct {
	ID             string
	Peers          map[string]string // this node included
	ServiceVersion uint64
	SnapshotBytes  int
	StallTimeout   time.Duration
	// Unlisted is set if no other node can know this one's address yet.
	Unlisted   bool
	RaftConfig *raft.Config
	Disk       *storage.Disk
	Machine    *replica.Machine
	Dialer     tcp.Dialer
	// Authorize judges the certificate of a node that we have dialled.
	Authorize func(link *tcp.Conn, id string) error
	// Wrap, if not nil, goes between the network and the guard.
	Wrap func(raft.Transport) raft.Transport
	Log  *slog.Logger
}

// Member is safe for concurrent use.
type Member struct {
	Config
	Raft   *raft.Raft
	Health *health.Monitor

	streams   *peer.Streams
	network   *peer.Transport
	guard     *transport.Guard
	watcher   *failover.Watcher
	compactor *compact.Compactor
	process   uuid.UUID     // tells this node from another that was started on a copy of its directory
	unique    chan struct{} // closed once no such node has been found
	callers   callers
	news      bell.Bell

	ctx     context.Context // ends when the member stops its own work
	stop    context.CancelFunc
	running sync.WaitGroup
	fatal   chan error

	changing chan struct{} // holds a token while this node changes the membership
	saving   chan struct{} // and while the identity is changed and stored, which a disk can make long

	mu         sync.Mutex
	identity   storage.Identity
	heard      map[string]wire.Hello // the latest from each member
	obstacle   error                 // why the node is not a member yet
	candidates []string
}

// Start starts raft, which stays out of the cluster until the node knows what it is.
func Start(cfg Config) (_ *Member, err error) {
	m := &Member{
		Config:   cfg,
		fatal:    make(chan error, 1),
		process:  uuid.New(),
		unique:   make(chan struct{}),
		callers:  callers{strangers: make(chan wire.Hello, 1)},
		news:     bell.New(),
		changing: make(chan struct{}, 1),
		saving:   make(chan struct{}, 1),
		heard:    map[string]wire.Hello{},
	}
	if m.identity, err = cfg.Disk.Identify(cfg.ID); err != nil {
		return nil, err
	}
	m.streams = peer.NewStreams(m.Addr())
	m.network = peer.NewTransport(peer.Config{Streams: m.streams, Dial: m.dialRaft, Log: cfg.RaftConfig.Logger, News: m.news})
	cfg.Disk.HoldBack(m.hold)
	m.network.SetGate(m.identity.Stage != storage.CatchingUp, m.identity.Admission.Term)
	cfg.Disk.OnFailure(func() { _ = m.network.Close() })
	var below raft.Transport = m.network
	if cfg.Wrap != nil {
		below = cfg.Wrap(below)
	}
	m.guard = transport.NewGuard(below)
	if m.Raft, err = m.newRaft(); err != nil {
		_ = m.guard.Close()
		return nil, err
	}
	m.guard.Watch(m.Raft)
	m.compactor = compact.New(m.Raft, cfg.Machine, cfg.SnapshotBytes, cfg.Log)
	m.network.Watch(m.Raft) // after the compactor is made, which hold needs from then on
	m.watcher = failover.New(raft.ServerID(cfg.ID), m.Raft, witnesses{m}, cfg.Log)
	m.Health = health.New(health.Config{
		Raft: m.Raft, Machine: cfg.Machine, MaxLag: health.MaxLag, Writing: cfg.Disk.Pulse(), Sending: &m.network.Sending,
		StallTimeout: cfg.StallTimeout, CommitTimeout: cfg.RaftConfig.CommitTimeout,
	})

	m.ctx, m.stop = context.WithCancel(context.Background())
	m.running.Go(m.live)
	m.running.Go(m.giveWayWhenStuck)
	m.running.Go(m.trackCandidates)
	m.running.Go(m.stopIfRefuted)
	m.running.Go(func() { m.compactor.Run(m.ctx) })
	m.running.Go(func() { m.Health.Run(m.ctx) })
	m.running.Go(func() { m.watcher.Run(m.ctx) })
	return m, nil
}

func (m *Member) newRaft() (r *raft.Raft, err error) {
	defer func() {
		if p := recover(); p != nil { // as NewRaft does if it cannot read an entry
			err = fmt.Errorf("raft cannot start: %v", p)
		}
		if failure := m.Machine.Err(); failure != nil {
			err = failure
		}
		if err != nil {
			err = m.Disk.Unusable(err)
		}
	}()
	config := *m.RaftConfig
	if m.identity.Stage == storage.CatchingUp {
		config.HeartbeatTimeout, config.ElectionTimeout = never, never
	}
	return raft.NewRaft(&config, configured{m.Machine}, m.Disk.Log, m.Disk.Stable, m.Disk.Snapshots, m.guard)
}

// configured makes raft count a change of membership as applied. Otherwise it
// refuses every snapshot from then until the next command.
type configured struct{ *replica.Machine }

func (configured) StoreConfiguration(uint64, raft.Configuration) {}

// live takes the node through its stages, and then keeps it in touch.
func (m *Member) live() {
	if err := m.checkNoTwin(); err != nil {
		m.fail(err)
		return
	}
	for m.ctx.Err() == nil {
		var err error
		switch m.Identity().Stage {
		case storage.New:
			m.listenForCallers()
			err = m.persevere(m.discover)
		case storage.Founding:
			err = m.found()
		case storage.Joining:
			err = m.persevere(m.join)
		case storage.CatchingUp:
			err = m.persevere(m.catchUp)
		case storage.CaughtUp:
			err = m.persevere(m.seekVote)
		default:
			m.hastenElection()
			err = m.keepInTouch()
		}
		if err != nil && m.ctx.Err() == nil {
			m.fail(err)
			return
		}
	}
}

// fail stops the node, for the first reason given.
func (m *Member) fail(err error) {
	select {
	case m.fatal <- err:
	default:
	}
}

// Addr is where others reach this node.
func (m *Member) Addr() string { return m.Peers[m.ID] }

// Identity returns who the node is. Its slices and maps must not be modified.
func (m *Member) Identity() storage.Identity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.identity
}

// become changes the identity, on disk first.
func (m *Member) become(change func(*storage.Identity)) error {
	m.saving <- struct{}{}
	defer func() { <-m.saving }()
	identity := m.Identity()
	change(&identity)
	if err := m.Disk.SaveIdentity(identity); err != nil {
		return m.Disk.Err()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.identity, m.obstacle = identity, nil
	return nil
}

// Incarnation identifies the cluster.
func (m *Member) Incarnation() [16]byte { return m.Identity().Cluster }

// Fatal delivers the reason why the node cannot be a member of this cluster.
func (m *Member) Fatal() <-chan error { return m.fatal }

// Close shuts raft down. closePort must close the port and wait for its handlers.
func (m *Member) Close(closePort func()) error {
	m.stop()
	// First, or raft would wait for peers that do not answer, and a Restore that hangs would keep the lead here.
	_ = m.network.Close()
	m.awaitRestore()
	stopped := m.Raft.Shutdown()
	closePort()
	err := stopped.Error()
	_ = m.guard.Close()
	m.running.Wait()
	return err
}
