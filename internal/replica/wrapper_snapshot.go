package replica

import (
	"bufio"
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// Snapshot returns the inner FSM's, behind the library's part. Before our first
// entry there is no such part, so a node without a wrapper can still read it.
func (w *wrapper) Snapshot() (raft.FSMSnapshot, error) {
	return w.snapshot(func() (raft.FSMSnapshot, error) {
		inner, err := w.Inner.Snapshot()
		if err != nil {
			return nil, err
		}
		if w.state.Table != 0 {
			inner = prefixed{inner, w.state.view()}
		}
		return inTurn{inner, w.newTurn()}, nil
	})
}

type prefixed struct {
	raft.FSMSnapshot
	library *view
}

func (p prefixed) Persist(sink raft.SnapshotSink) error {
	if err := p.library.write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return p.FSMSnapshot.Persist(sink)
}

// Restore takes a plain snapshot too, which empties the library's state.
func (w *wrapper) Restore(source io.ReadCloser) error {
	return w.restore(func() error {
		restored, inner, err := splitSnapshot(source)
		if err != nil {
			return err
		}
		w.state = restored
		if restored.Table != 0 {
			w.enabled.Store(true)
		}
		return w.Inner.Restore(struct {
			io.Reader
			io.Closer
		}{inner, source})
	})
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
