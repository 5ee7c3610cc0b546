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
	turn    storage.Turn
	library *view
	service io.WriterTo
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
	return catch(s.of.log, func() error { return wire.WriteSection(w, s.service) })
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
func (s *Snapshot) Release() {
	s.turn.Release()
	if closer, ok := s.service.(io.Closer); ok {
		_ = closer.Close() // what was written has been checked already
	}
}
