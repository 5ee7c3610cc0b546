package replica

import (
	"bufio"
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// snapshot returns the inner FSM's, behind the library's part. Before our first
// entry there is no such part, so a node without a wrapper can still read it.
func (w *wrapper) snapshot(library *state, turn storage.Turn) (raft.FSMSnapshot, error) {
	inner, err := w.Inner.Snapshot()
	if err != nil {
		return nil, err
	}
	snapshot := wrappedSnapshot{inner: inner, turn: turn}
	if library.Table != 0 {
		snapshot.library = library.view()
	}
	return snapshot, nil
}

type wrappedSnapshot struct {
	library *view // may be nil
	inner   raft.FSMSnapshot
	turn    storage.Turn
}

func (s wrappedSnapshot) Persist(sink raft.SnapshotSink) error {
	if s.library != nil {
		if err := s.library.write(sink); err != nil {
			return errors.Join(err, sink.Cancel())
		}
	}
	if err := s.inner.Persist(sink); err != nil {
		return err
	}
	return s.turn.Finish()
}

func (s wrappedSnapshot) Release() {
	s.turn.Release()
	s.inner.Release()
}

// restore takes a plain snapshot too, which empties the library's state.
func (w *wrapper) restore(source io.ReadCloser) (*state, error) {
	restored, inner, err := splitSnapshot(source)
	if err != nil {
		return nil, err
	}
	if restored.Table != 0 {
		w.enabled.Store(true)
	}
	return restored, w.Inner.Restore(struct {
		io.Reader
		io.Closer
	}{inner, source})
}

func splitSnapshot(source io.Reader) (*state, io.Reader, error) {
	r := bufio.NewReader(source)
	start, err := r.Peek(len(wire.SnapshotMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	if string(start) != wire.SnapshotMagic {
		return newState(wire.Head{}), r, nil
	}
	restored, err := readState(r)
	return restored, r, err
}

// InnerSnapshot returns the inner FSM's part of a wrapper's snapshot.
func InnerSnapshot(source io.Reader) (io.Reader, error) {
	_, inner, err := splitSnapshot(source)
	return inner, err
}
