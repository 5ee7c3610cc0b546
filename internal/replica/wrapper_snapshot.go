package replica

import (
	"bufio"
	"errors"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// snapshot returns the inner FSM's, behind the library's part. Before our first
// entry there is no such part, so a node without a wrapper can still read it.
func (w *wrapper) snapshot(library *state, turns *storage.Turns, _ bool) (raft.FSMSnapshot, error) {
	if library.Table == 0 {
		return w.snapshotBehind(func(raft.SnapshotSink) error { return nil }, turns)
	}
	view := library.view()
	return w.snapshotBehind(func(sink raft.SnapshotSink) error { return view.write(sink) }, turns)
}

func (w *wrapper) snapshotBehind(first func(raft.SnapshotSink) error, turns *storage.Turns) (raft.FSMSnapshot, error) {
	inner, err := w.Inner.Snapshot()
	if err != nil {
		return nil, err
	}
	if inner == nil {
		return nil, errors.New("the FSM's Snapshot returned neither a snapshot nor an error")
	}
	return wrappedSnapshot{first: first, inner: inner, turn: turns.Take(inner.Release)}, nil
}

type wrappedSnapshot struct {
	first func(raft.SnapshotSink) error
	inner raft.FSMSnapshot
	turn  *storage.Turn
}

func (s wrappedSnapshot) Persist(sink raft.SnapshotSink) error {
	err := s.turn.Begin()
	if err == nil {
		err = s.first(sink)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := s.inner.Persist(storage.Bare(sink)); err != nil {
		return err
	}
	return s.turn.Finish()
}

func (s wrappedSnapshot) Release() { s.turn.Release() }

// restore takes a plain snapshot too, which empties the library's state.
func (w *wrapper) restore(source io.ReadCloser) (*state, error) {
	return w.restoreFrom(&innerSource{whole: source, isPlain: w.process.newestIsPlain})
}

func (w *wrapper) restoreFrom(inner *innerSource) (*state, error) {
	if err := w.Inner.Restore(inner); err != nil {
		return nil, err
	}
	inner.split()
	return inner.library, inner.err
}

// innerSource is the inner FSM's part of a snapshot. It takes the library's part off only when it is
// first read, so that an FSM which asks for its store's own reader can still be given that unread.
type innerSource struct {
	whole   io.ReadCloser
	isPlain func() bool // may be nil

	once      sync.Once
	library   *state
	rest      io.Reader
	untouched bool // rest is whole
	err       error
}

func (s *innerSource) split() {
	s.once.Do(func() { s.library, s.rest, s.err = splitSnapshot(s.whole) })
}

func (s *innerSource) Read(p []byte) (int, error) {
	if s.split(); s.err != nil {
		return 0, s.err
	}
	return s.rest.Read(p)
}

func (s *innerSource) Close() error {
	s.split()
	return s.whole.Close()
}

// WrappedReadCloser is raft.ReadCloserWrapper's. It returns the store's own reader only if the
// snapshot is known to be plain. A look at this one would take its first bytes away.
func (s *innerSource) WrappedReadCloser() io.ReadCloser {
	rafts, wraps := s.whole.(raft.ReadCloserWrapper)
	if wraps && s.isPlain != nil && s.isPlain() {
		s.once.Do(func() { s.library, s.rest, s.untouched = newState(wire.Head{}), s.whole, true })
	}
	if s.split(); s.untouched {
		return rafts.WrappedReadCloser()
	}
	return struct{ io.ReadCloser }{s}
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
