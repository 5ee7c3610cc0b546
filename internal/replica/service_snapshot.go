package replica

import (
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Snapshot is the whole state of a service's machine at one entry.
type Snapshot struct {
	of      *service
	turn    *storage.Turn
	prepare func(raft.SnapshotSink) error // may be nil
	library libraryPart
	service io.WriterTo
}

// libraryPart is a view or a summary.
type libraryPart interface{ write(io.Writer) error }

func (s *service) newSnapshot(library libraryPart, own io.WriterTo, turns *storage.Turns, prepare func(raft.SnapshotSink) error) *Snapshot {
	return &Snapshot{of: s, prepare: prepare, library: library, service: own, turn: turns.Take(func() {
		if closer, ok := own.(io.Closer); ok {
			_ = closer.Close() // what was written has been checked already
		}
	})}
}

// Write writes the whole snapshot. Call it at most once.
func (s *Snapshot) Write(w io.Writer) error {
	if err := s.turn.Begin(); err != nil {
		return err
	}
	if err := s.library.write(w); err != nil {
		return err
	}
	return catch(s.of.log, func() error { return wire.WriteSection(w, s.service) })
}

// Persist writes the snapshot to sink.
func (s *Snapshot) Persist(sink raft.SnapshotSink) (err error) {
	var size byteCount
	if s.prepare != nil {
		err = s.prepare(sink)
	}
	if err == nil {
		err = s.Write(io.MultiWriter(sink, &size))
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := sink.Close(); err != nil {
		return err
	}
	s.of.process.snapshotSize.Store(int64(size))
	return s.turn.Finish()
}

// byteCount counts what is written to it.
type byteCount int64

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// Release closes the service's view. Raft calls it even if it never calls Persist.
func (s *Snapshot) Release() { s.turn.Release() }
