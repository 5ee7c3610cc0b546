// Package member makes a process a member of a cluster. It knows nothing of commands.
//
// A [Member] runs raft on the node's disk and port, and has a part for each job. [Self] and
// [Roster] say who this node and the others are. The joiner founds or joins the cluster, and
// upkeep keeps the node in touch with it. On the leader, [Membership] admits and removes
// others, and [Succession] passes the lead on. The network carries raft's own calls.
package member

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/failover"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/transport"
)

// Member is safe for concurrent use.
type Member struct {
	*node
	Membership *Membership
	Succession *Succession
	Reads      *Reads

	guard     *transport.Guard
	watcher   *failover.Watcher
	compactor *storage.Compactor
	callers   *callers
	opening   chan struct{} // holds a token while OpenSnapshot takes and opens one

	stop    context.CancelFunc
	running sync.WaitGroup
	fatal   chan error
}

// Start starts raft, which stays out of the cluster until the node knows what it is.
func Start(cfg Config) (*Member, error) {
	identity, err := cfg.Disk.Identify(cfg.ID)
	if err != nil {
		return nil, err
	}
	if err := cfg.Machine.Resume(cfg.Disk.Guarded, replica.Starting); err != nil {
		return nil, cfg.Disk.Blame(err)
	}
	n := &node{Config: &cfg}
	n.Self = &Self{cfg: &cfg, process: uuid.New(), saving: make(chan struct{}, 1), identity: identity}
	n.Roster = &Roster{cfg: &cfg, news: queue.NewBell(), heard: map[string]wire.Hello{}}
	n.admissions = &admissions{self: n.Self, roster: n.Roster}
	n.others = &others{cfg: &cfg, self: n.Self, roster: n.Roster, admissions: n.admissions, unique: make(chan struct{})}
	n.network = newNetwork(networkConfig{
		Streams: newStreams(n.Self.Addr()), Dial: n.others.dialRaft, Unsynced: cfg.Disk.Unsynced, Needs: cfg.Disk.Needs,
		Log: cfg.RaftConfig.Logger, News: n.Roster.news,
	})
	n.network.gate.set(identity.Stage != storage.CatchingUp, identity.Admission.Term)

	m := &Member{node: n, Succession: &Succession{node: n}, callers: &callers{node: n, strangers: make(chan wire.Hello, 1)}, fatal: make(chan error, 1)}
	m.Reads, m.opening = &Reads{node: n}, make(chan struct{}, 1)
	m.Membership = &Membership{node: n, succession: m.Succession, changing: make(chan struct{}, 1)}
	m.ctx, m.stop = context.WithCancel(context.Background())
	if err := m.startRaft(); err != nil {
		m.stop()
		return nil, errors.Join(err, m.Machine.Close())
	}
	m.startJobs()
	return m, nil
}

func (m *Member) startRaft() (err error) {
	m.Disk.Overlap(m.network.leadsOtherVoters)
	m.Disk.OnFailure(func() { _ = m.network.Close() })
	if m.Machine.IsDurable() {
		m.Disk.ReplaceStubs(m.ctx, m.Machine.Export)
		m.Machine.WriteStubs()
	}
	var below raft.Transport = m.network
	if m.Wrap != nil {
		below = m.Wrap(below)
	}
	m.guard = transport.NewGuard(below)
	if m.Raft, err = m.newRaft(); err != nil {
		_ = m.guard.Close()
		return err
	}
	m.Machine.RunsOn(m.Raft, m.Disk.Guarded)
	m.guard.Watch(m.Raft)
	m.Roster.raft, m.Roster.latest = m.Raft, &m.network.latest
	m.compactor = storage.NewCompactor(m.Raft, m.Machine, m.SnapshotBytes, m.Log)
	m.Disk.Needs.Watch(m.Raft, m.SnapshotBytes)
	m.network.Watch(m.Raft)
	return nil
}

func (m *Member) newRaft() (r *raft.Raft, err error) {
	defer func() {
		if p := recover(); p != nil { // as NewRaft does if it cannot read an entry
			err = fmt.Errorf("raft cannot start: %v", p)
		}
		if failure := m.Machine.Err(); failure != nil {
			err = failure
		}
		if err != nil && r != nil { // with a log that tracks commits, it applies entries as it starts
			_ = r.Shutdown().Error() // which has none
		}
		if err != nil {
			err = m.Disk.Unusable(err)
		}
	}()
	config := *m.RaftConfig
	config.NoSnapshotRestoreOnStart = m.Machine.IsDurable()
	if m.Self.Identity().Stage == storage.CatchingUp {
		config.HeartbeatTimeout, config.ElectionTimeout = never, never
	}
	return raft.NewRaft(&config, storage.CountingConfigurations(m.Machine), m.Disk.Log, m.Disk.Stable, m.Disk.Snapshots, m.guard)
}

func (m *Member) startJobs() {
	m.watcher = failover.New(raft.ServerID(m.ID), m.Raft, witnesses{m.node}, m.Log)
	m.Health = health.New(health.Config{
		Raft: m.Raft, Machine: m.Machine, MaxLag: health.MaxLag, Writing: m.Disk.Pulse(), Sending: &m.network.Sending,
		StallTimeout: m.StallTimeout, CommitTimeout: m.RaftConfig.CommitTimeout,
		AwaitsRestore: func() bool { return m.restoreAt() > 0 },
	})
	upkeep := &upkeep{node: m.node, callers: m.callers, membership: m.Membership}
	joiner := &joiner{node: m.node, callers: m.callers, compactor: m.compactor}
	m.runVital(upkeep.checkNoTwin, joiner.run, upkeep.keepInTouch)
	m.runVital(upkeep.watchForRefutal)
	m.runVital(m.watchDisk)
	if m.Machine.IsDurable() {
		m.running.Go(m.dropState)
	}
	m.running.Go(m.moveLogWhenAgreed)
	m.running.Go(m.keepRaftInLatestTerm)
	m.running.Go(m.Succession.giveWayWhenStuck)
	m.running.Go(m.Succession.resignWhenCutOff)
	m.running.Go(m.Succession.trackCandidates)
	m.running.Go(func() { m.compactor.Run(m.ctx) })
	m.running.Go(func() { m.Health.Run(m.ctx) })
	m.running.Go(func() { m.watcher.Run(m.ctx) })
}

// runVital runs steps in order, on a goroutine. An error stops the node, for the first reason given.
func (m *Member) runVital(steps ...func() error) {
	m.running.Go(func() {
		for _, step := range steps {
			err := step()
			if m.ctx.Err() != nil {
				return
			}
			if err != nil {
				select {
				case m.fatal <- err:
				default:
				}
				return
			}
		}
	})
}

func (m *Member) watchDisk() error {
	select {
	case <-m.Disk.Failed():
	case <-m.ctx.Done():
	}
	return m.Disk.Err()
}

// Fatal delivers the reason why the node cannot go on as a member.
func (m *Member) Fatal() <-chan error { return m.fatal }

// Ready says why the node is not a working member, or is nil.
func (m *Member) Ready() error {
	if err := m.Self.checkJoined(); err != nil {
		return err
	}
	if _, known := m.Roster.find(m.ID); !known {
		return errors.New("it has been removed from the cluster")
	}
	return nil
}

// Profile describes this node.
func (m *Member) Profile() Profile {
	p := m.profile()
	p.Candidates = m.Succession.knownCandidates()
	return p
}

// Close shuts raft down. No read may be under way. closePort must close the port and wait for its handlers.
func (m *Member) Close(closePort func()) error {
	m.stop()
	m.Reads.HangUp()
	// First, or raft would wait for peers that do not answer, and a Restore that hangs would keep the lead here.
	_ = m.network.Close()
	m.Disk.AwaitRestore(m.Raft)
	stopped := m.Machine.ShutDown(m.Raft)
	closePort()
	err := stopped.Error()
	_ = m.guard.Close()
	m.running.Wait()
	m.admissions.awaitWriter()
	m.Disk.AwaitCopy()
	return errors.Join(err, m.Machine.Close())
}
