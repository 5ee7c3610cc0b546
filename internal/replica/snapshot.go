package replica

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// Snapshot is the whole state at one entry.
type Snapshot struct {
	turn
	library *view
	service io.WriterTo
}

// Snapshot returns a *Snapshot.
func (m *Machine) Snapshot() (raft.FSMSnapshot, error) {
	return m.snapshot(func() (raft.FSMSnapshot, error) {
		var service io.WriterTo
		err := m.catch(func() (err error) { // it changes nothing, so its panic need not stop the replica
			service, err = m.app.Snapshot()
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("the service's Snapshot: %w", err)
		}
		if service == nil {
			return nil, errors.New("the service's Snapshot returned neither a view nor an error")
		}
		return &Snapshot{turn: m.newTurn(), library: m.state.view(), service: service}, nil
	})
}

// snapshot calls take with the state at rest. It fails if the machine has stopped: a
// half-changed state must not outlive the process.
func (m *Machine) snapshot(take func() (raft.FSMSnapshot, error)) (snapshot raft.FSMSnapshot, err error) {
	stopped := m.Read(func() {
		m.sawSnapshot.Store(true)
		snapshot, err = take()
	})
	return snapshot, cmp.Or(stopped, err)
}

// Index is that of the last entry in the snapshot that the machine saw.
func (s *Snapshot) Index() uint64 { return s.library.head.Index }

// WriteLibrary writes the library's part, which is equal on all replicas.
func (s *Snapshot) WriteLibrary(w io.Writer) error { return s.library.write(w) }

// Write writes the whole snapshot. Call it at most once.
func (s *Snapshot) Write(w io.Writer) error {
	if err := s.WriteLibrary(w); err != nil {
		return err
	}
	return s.machine.catch(func() error { return wire.WriteSection(w, s.service) })
}

// Persist writes the snapshot to sink.
func (s *Snapshot) Persist(sink raft.SnapshotSink) error {
	var size byteCount
	if err := s.Write(io.MultiWriter(sink, &size)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := sink.Close(); err != nil {
		return err
	}
	s.machine.snapshotSize.Store(int64(size))
	return s.finish()
}

// byteCount counts what is written to it.
type byteCount int64

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// Release closes the service's view. Raft calls it even if it never calls Persist.
func (s *Snapshot) Release() {
	s.release()
	if closer, ok := s.service.(io.Closer); ok {
		_ = closer.Close() // what was written has been checked already
	}
}

// Restore replaces the whole state. It does not ask whether the snapshot is
// older: an operator's restore goes back on purpose.
func (m *Machine) Restore(source io.ReadCloser) error {
	return m.restore(func() error {
		var size byteCount
		r := bufio.NewReader(io.TeeReader(source, &size))
		restored, err := readState(r)
		if err != nil {
			return err
		}
		if err := wire.ReadSection(r, m.app.Restore); err != nil {
			return fmt.Errorf("the service's part: %w", err)
		}
		m.state = restored
		m.snapshotSize.Store(int64(size))
		return nil
	})
}
