package replica

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Machine is a raft.FSM. It is safe for concurrent use.
type Machine struct {
	Process
	status

	adapter adapter
	log     *slog.Logger
	turns   storage.Turns

	mu    lock // held whenever the user's code runs, which keeps its calls apart
	judge judge
	db    *database // nil unless the state is on disk
	at    uint64    // the entry being applied, or 0 for a snapshot being restored
	next  uint64    // the entry after the last that raft has given, or 0 if a state has been taken since
}

// lock is a mutex that may be held while a service sleeps. Under testing/synctest, a wait
// for a sync.Mutex would keep the clock from moving, and so that sleep from ending.
type lock chan struct{}

func (l lock) Lock()   { l <- struct{}{} }
func (l lock) Unlock() { <-l }

// newMachine returns a machine that has seen no entry, and still lacks its adapter.
func newMachine(durable Durable, log *slog.Logger) *Machine {
	m := &Machine{log: log, mu: make(lock, 1)}
	m.restoring, m.inUse, m.failed = queue.NewBell(), make(chan struct{}), make(chan struct{})
	m.shutDown, m.noteShutdown = context.WithCancel(context.Background())
	m.judge = judge{state: newState(wire.Head{}), log: log, pulse: &m.applying}
	m.progress = m.judge.state.progress()
	if durable != nil {
		m.db = newDatabase(durable)
		m.db.onAlarm = m.commitIfOpen
	}
	return m
}

// Of returns the machine of an FSM that New or Wrap returned.
func Of(fsm raft.FSM) (*Machine, bool) {
	ours, ok := fsm.(interface{ machine() *Machine })
	if !ok {
		return nil, false
	}
	return ours.machine(), true
}

func (m *Machine) machine() *Machine { return m }

// Kind describes the user's state machine.
func (m *Machine) Kind() Kind { return m.adapter }

// ErrLeftOver is the response to an entry that a machine leaves to its next start. Its state stays whole.
var ErrLeftOver = fmt.Errorf("raftonce: the entry has committed, and is not applied here: %w", raft.ErrRaftShutdown)

// Apply runs one committed entry. The response to one of ours is a *Result, unless
// it is ErrLeftOver, or the machine has stopped: then it is the error.
func (m *Machine) Apply(l *raft.Log) (response any) {
	err := m.applyRange(l.Index, l.Index, func() (err error) {
		m.logBytes.Add(int64(len(l.Data)))
		if m.at = l.Index; !m.db.has(l.Index) {
			response, err = m.adapter.apply(&m.judge, l)
		}
		return err
	})
	if err != nil {
		return err
	}
	return response
}

// applyRange is change, for an f that sets m.at and applies the entries from first through last.
func (m *Machine) applyRange(first, last uint64, f func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Once raft is shut down, it drops batches at random and may still apply later ones. A database would keep
	// that hole, and a leader would ack replies from it. Until then, a jump is only over entries of raft's own.
	if first != m.next && m.shutDown.Err() != nil {
		return ErrLeftOver
	}
	m.next = last + 1
	return m.change(func() error {
		if err := m.db.checkOpen(); err != nil {
			return err
		}
		m.applying.Begin()
		defer m.applying.End()
		err := f()
		if err == nil && m.db != nil {
			err = m.db.applied(m.judge.state, last, m.LogBytes(), m.adapter.Traits().commitsAtOnce)
		}
		if err == nil {
			m.done.Store(last)
		}
		return err
	}, m.stopAtEntry)
}

func (m *Machine) stopAtEntry(cause error) error {
	err := fmt.Errorf("raftonce: stopped at entry %d: %w", m.at, m.judge.call.explain(cause))
	if m.db.isOpen() {
		err = fmt.Errorf("%w; %s", err, mendDatabase)
	}
	return m.stop(err)
}

// change runs f, which changes the state. If f fails the state is half changed, and raft
// would run on with it. So failed must stop the machine. It needs m.mu.
func (m *Machine) change(f func() error, failed func(error) error) error {
	if err := m.Err(); err != nil {
		return err
	}
	err := catch(m.log, f)
	if err == nil {
		err = m.checkVersions(m.judge.state.Versions)
	}
	if err != nil {
		return failed(err)
	}
	m.publish(m.judge.state.progress(), m.Restores())
	return nil
}

func (m *Machine) stop(err error) error {
	m.log.Error("this replica has stopped", "error", err)
	return m.fail(err)
}

// catch turns a panic of the user's code into an error.
func catch(log *slog.Logger, f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %q", fmt.Sprint(p))
			log.Error("the service panicked", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return f()
}
