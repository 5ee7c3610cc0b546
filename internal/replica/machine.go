// Package replica is the state machine that every node runs. It judges each
// record of the log, calls the service, holds what the service emits, and
// writes and reads snapshots. Its state is a function of the log alone.
package replica

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/bell"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/wire"
)

// errForeign answers an entry that was given to raft behind our back. Skipping
// it is the same on every node; stopping at it would stop them all for good.
var errForeign = errors.New("raftonce: entry ignored: it was not submitted through raftonce")

// App is the user's service, as package fsm presents it.
type App interface {
	Apply(call *Call, cmd []byte) ([]byte, error)
	Snapshot() (io.WriterTo, error)
	Restore(r io.Reader) error
	// Query returns outcome.ErrNoQuerier if the service answers none.
	Query(call *Call, query []byte) ([]byte, error)
	// Observe tells of a session that has ended, or has opened if ended is 0.
	Observe(call *Call, name string, ended wire.Reason)
}

// Machine is a raft.FSM. It is safe for concurrent use.
type Machine struct {
	app     App
	log     *slog.Logger
	failed  chan struct{}
	wrapper *wrapper // nil unless the machine runs someone else's FSM in place of app

	claimed     atomic.Bool // a node is attached
	enabled     atomic.Bool // a wrapper has seen an entry or a snapshot of ours
	sawSnapshot atomic.Bool // raft has called Snapshot or Restore
	restores    atomic.Uint64
	restoring   bell.Bell
	diverged    atomic.Uint64
	version     uint64 // of the service

	applying, reading health.Pulse
	midRestore        atomic.Bool
	turns             turns
	done              atomic.Uint64 // the last entry finished
	logBytes          atomic.Int64  // of all entries that have been applied
	snapshotSize      atomic.Int64

	mu      lock // held whenever app runs, which keeps its calls apart
	state   *state
	call    Call
	history history
	result  *Result // of the entry being applied
	at      uint64  // the entry being applied, or 0 for a snapshot being restored

	// These have a lock of their own, so that a slow service holds up nobody
	// who only wants to look.
	outside  sync.Mutex
	progress Progress
	jumps    uint64 // the restores that progress reflects
	err      error
}

// lock is a mutex that may be held while a service sleeps. Under testing/synctest, a wait
// for a sync.Mutex would keep the clock from moving, and so that sleep from ending.
type lock chan struct{}

func (l lock) Lock()   { l <- struct{}{} }
func (l lock) Unlock() { <-l }

// New returns a machine that has seen no entry.
func New(app App, log *slog.Logger) *Machine {
	empty := newState(wire.Head{})
	return &Machine{app: app, log: log, mu: make(lock, 1), failed: make(chan struct{}), restoring: bell.New(), state: empty, progress: empty.progress()}
}

// Apply runs one committed entry, and returns a *Result or an error.
func (m *Machine) Apply(l *raft.Log) any {
	if !wire.IsEntry(l.Data) {
		m.log.Warn("ignored an entry that was not submitted through raftonce", "index", l.Index)
		return errForeign
	}
	m.logBytes.Add(int64(len(l.Data)))
	var result *Result
	err := m.apply(l.Index, func() error {
		m.at = l.Index
		entry, err := wire.DecodeEntry(l.Data)
		if err == nil {
			result = m.applyEntry(l.Index, entry)
		}
		return err
	})
	if err != nil {
		return err
	}
	return result
}

// apply is change, for entries through last.
func (m *Machine) apply(last uint64, f func() error) error {
	return m.change(func() error {
		m.applying.Begin()
		defer m.applying.End()
		err := f()
		if err == nil {
			m.done.Store(last)
		}
		return err
	})
}

// restore is change, for a snapshot.
func (m *Machine) restore(f func() error) error {
	m.midRestore.Store(true)
	defer m.midRestore.Store(false)
	// With no node, the caller may be raft.RecoverCluster, which releases no snapshot.
	m.turns.beginRestore(m.claimed.Load())
	return m.change(func() error {
		m.noteRestore()
		err := f()
		m.done.Store(m.state.Index)
		return err
	})
}

// change runs f, which sets m.at and changes the state. If f fails the state is
// half changed, so the machine stops for good: raft would run on with it.
func (m *Machine) change(f func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Err(); err != nil {
		return err
	}
	err := m.catch(f)
	if err == nil {
		err = m.checkVersions()
	}
	switch {
	case err != nil && m.at == 0:
		return m.stop(fmt.Errorf("raftonce: stopped: cannot restore a snapshot after entry %d: %w", m.Progress().Index, err))
	case err != nil:
		return m.stop(fmt.Errorf("raftonce: stopped at entry %d: %w", m.at, m.call.explain(err)))
	}
	m.outside.Lock()
	defer m.outside.Unlock()
	m.progress, m.jumps = m.state.progress(), m.restores.Load()
	return nil
}

func (m *Machine) stop(err error) error {
	m.outside.Lock()
	m.err = err
	m.outside.Unlock()
	m.log.Error("this replica has stopped", "error", err)
	close(m.failed)
	return err
}

func (m *Machine) catch(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %q", fmt.Sprint(p))
			m.log.Error("the service panicked", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return f()
}

// Read runs f while the service is at rest, unless the machine has stopped.
func (m *Machine) Read(f func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Err(); err != nil {
		return err
	}
	m.reading.Begin()
	defer m.reading.End()
	f()
	return nil
}

// Progress describes the state after the last entry. It never waits for the service.
func (m *Machine) Progress() Progress {
	m.outside.Lock()
	defer m.outside.Unlock()
	return m.progress
}

// ProgressAndJumps also says how often a snapshot has replaced the counts. Restores
// would not do for that: it rises before they are replaced.
func (m *Machine) ProgressAndJumps() (Progress, uint64) {
	m.outside.Lock()
	defer m.outside.Unlock()
	return m.progress, m.jumps
}

// Failed is closed when the machine has stopped.
func (m *Machine) Failed() <-chan struct{} { return m.failed }

// Err says why the machine has stopped, or is nil.
func (m *Machine) Err() error {
	m.outside.Lock()
	defer m.outside.Unlock()
	return m.err
}
