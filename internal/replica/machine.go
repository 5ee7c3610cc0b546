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

	"github.com/hashicorp/raft"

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
}

// Machine is a raft.FSM. It is safe for concurrent use.
type Machine struct {
	app    App
	log    *slog.Logger
	failed chan struct{}

	mu    sync.Mutex // held whenever app runs, which keeps its calls apart
	state *state
	call  Call

	// These have a lock of their own, so that a slow service holds up nobody
	// who only wants to look.
	outside  sync.Mutex
	progress Progress
	err      error
}

// New returns a machine that has seen no entry.
func New(app App, log *slog.Logger) *Machine {
	return &Machine{app: app, log: log, failed: make(chan struct{}), state: newState(wire.Head{})}
}

// Apply runs one committed entry, and returns a *Result or an error.
func (m *Machine) Apply(l *raft.Log) any {
	if !wire.IsEntry(l.Data) {
		m.log.Warn("ignored an entry that was not submitted through raftonce", "index", l.Index)
		return errForeign
	}
	var result *Result
	err := m.change(l.Index, func() error {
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

// change runs f, which changes the state for the entry at index, or for a
// snapshot if index is 0. If f fails the state is half changed, so the machine
// stops for good: raft would run on with it.
func (m *Machine) change(index uint64, f func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Err(); err != nil {
		return err
	}
	err := m.catch(f)

	m.outside.Lock()
	defer m.outside.Unlock()
	switch {
	case err == nil:
		m.progress = m.state.progress()
		return nil
	case index == 0:
		m.err = fmt.Errorf("raftonce: stopped: cannot restore a snapshot after entry %d: %w", m.progress.Index, err)
	default:
		m.err = fmt.Errorf("raftonce: stopped at entry %d: %w", index, err)
	}
	m.log.Error("this replica has stopped", "error", m.err)
	close(m.failed)
	return m.err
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
	f()
	return nil
}

// Progress describes the state after the last entry. It never waits for the service.
func (m *Machine) Progress() Progress {
	m.outside.Lock()
	defer m.outside.Unlock()
	return m.progress
}

// Failed is closed when the machine has stopped.
func (m *Machine) Failed() <-chan struct{} { return m.failed }

// Err says why the machine has stopped, or is nil.
func (m *Machine) Err() error {
	m.outside.Lock()
	defer m.outside.Unlock()
	return m.err
}
