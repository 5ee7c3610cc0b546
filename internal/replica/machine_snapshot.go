package replica

import (
	"cmp"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

// Snapshot fails if the machine has stopped: a half-changed state must not outlive the process.
// A database is committed first, so raft never cuts its log past that.
func (m *Machine) Snapshot() (raft.FSMSnapshot, error) {
	snapshot, _, err := m.snapshot(m.stubs.Load())
	return snapshot, err
}

// Export writes a whole snapshot. For a machine on disk it returns the last entry in that.
func (m *Machine) Export(w io.Writer) (applied uint64, _ error) {
	snapshot, applied, err := m.snapshot(false)
	if err != nil {
		return 0, err
	}
	defer snapshot.Release()
	return applied, snapshot.Persist(Sink{w})
}

func (m *Machine) snapshot(stub bool) (snapshot raft.FSMSnapshot, applied uint64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.db != nil {
		if err := m.commit(); err != nil {
			return nil, 0, err
		}
		applied = m.db.place.Applied
	}
	stopped := m.read(func() {
		m.sawSnapshot.Store(true)
		snapshot, err = m.adapter.snapshot(m.judge.state, &m.turns, stub)
	})
	return snapshot, applied, cmp.Or(stopped, err)
}

// Restore replaces the whole state. It does not ask whether the snapshot is
// older: an operator's restore goes back on purpose.
//
// After a failure the machine applies nothing. Before its first entry and its node, another Restore
// may mend that, as when raft starts and falls back on an older snapshot.
func (m *Machine) Restore(source io.ReadCloser) error {
	m.midRestore.Store(true)
	defer m.midRestore.Store(false)
	// With no node, the caller may be raft.RecoverCluster, which releases no snapshot.
	m.turns.BeginRestore(m.claimed.Load())
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.claimed.Load() {
		m.forgive()
	}
	err := m.change(func() error { return m.restore(source) }, func(cause error) error {
		err := fmt.Errorf("raftonce: stopped: cannot restore a snapshot after entry %d: %w", m.Progress().Index, cause)
		if m.db.isOpen() {
			return m.stop(fmt.Errorf("%w; %s", err, mendDatabase))
		}
		if m.pause(err); m.claimed.Load() || m.Done() > 0 { // in this order, since a node looks at Err after its Claim
			return m.stop(err)
		}
		m.log.Error("this replica has stopped", "error", err)
		return err
	})
	// Raft panics if an operator's Restore fails, and a full disk is enough for that here. It need
	// not hear of the failure once it can neither speak nor store anything.
	if stores := m.halt.Load(); err != nil && stores != nil {
		stores.Halt(err)
		return nil
	}
	return err
}

func (m *Machine) restore(source io.ReadCloser) error {
	if err := m.db.checkOpen(); err != nil {
		return err
	}
	m.judge.divergence.reset()
	m.noteRestore()
	if m.db != nil {
		// The database is about to be committed, and so must have the rows of all that has applied.
		if err := m.db.commit(m.judge.state); err != nil {
			return err
		}
	}
	before := m.judge.state.Index
	restored, err := m.adapter.restore(source)
	if err != nil {
		return err
	}
	m.judge.undone.restored(before, restored.Index)
	if m.take(restored); m.db != nil {
		return m.db.commit(restored)
	}
	return nil
}

func (m *Machine) take(s *state) {
	m.judge.state, m.next = s, 0
	m.adapter.took(s)
	m.done.Store(s.Index)
}

// Sink lets an FSM persist a snapshot to any writer.
type Sink struct{ io.Writer }

// ID is raft.SnapshotSink's.
func (Sink) ID() string { return "export" }

// Cancel does nothing: Persist returns the error.
func (Sink) Cancel() error { return nil }

// Close does nothing.
func (Sink) Close() error { return nil }
