package storage

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wal"
	"github.com/raftonce/raftonce/internal/wire"
)

var errClosed = errors.New("the stores are closed")

// failStop makes every write fail, once one has. Left to itself, raft only logs a
// failed entry on a follower, and panics at a failed term; and after a failed
// fsync nobody knows what the file holds. So the node stops.
type failStop struct {
	once   sync.Once
	cut    atomic.Pointer[func()]
	err    atomic.Pointer[error]
	failed chan struct{}
	writes underWay
}

func newFailStop() *failStop { return &failStop{failed: make(chan struct{})} }

func (f *failStop) write(do func() error) error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	write := f.writes.begin()
	err := do()
	f.writes.end(write)
	if err != nil {
		f.fail(err)
	}
	return err
}

func (f *failStop) fail(err error) {
	f.once.Do(func() {
		f.err.Store(&err)
		if cut := f.cut.Load(); cut != nil {
			(*cut)()
		}
		close(f.failed)
	})
}

// explain returns the failure with its way out, or nil.
func (f *failStop) explain() error {
	switch err := f.err.Load(); {
	case err == nil:
		return nil
	case errors.As(*err, new(explainedError)):
		return *err
	case errors.As(*err, new(unreadableError)):
		return explainLog(*err)
	default:
		return cannotWrite(*err)
	}
}

// explainedError has its way out already.
type explainedError struct{ error }

func (e explainedError) Unwrap() error { return e.error }

func (f *failStop) close() { f.once.Do(func() { f.err.Store(&errClosed) }) }

type failStopLog struct {
	raft.LogStore
	failStop *failStop
}

func (s failStopLog) StoreLog(l *raft.Log) error { return s.StoreLogs([]*raft.Log{l}) }

func (s failStopLog) StoreLogs(logs []*raft.Log) error {
	return s.failStop.write(func() error { return s.LogStore.StoreLogs(logs) })
}

func (s failStopLog) DeleteRange(first, last uint64) error {
	return s.failStop.write(func() error { return s.LogStore.DeleteRange(first, last) })
}

// GetLog stops the node if the segments have gone bad while it runs. Raft would panic at the
// error, so it gets an entry that no machine can read instead. That reaches no other node: this one is cut off.
func (s failStopLog) GetLog(index uint64, into *raft.Log) error {
	err := s.LogStore.GetLog(index, into)
	if err == nil || s.failStop.cut.Load() == nil || !errors.As(err, new(unreadableError)) {
		return err
	}
	s.failStop.fail(err)
	*into = raft.Log{Index: index, Data: wire.Unreadable()}
	return nil
}

// failStopDir has the changes that a log makes in the background count as writes too.
type failStopDir struct {
	wal.Dir
	failStop *failStop
}

// change lets a shortage of descriptors pass, since the log then tries again.
func (d failStopDir) change(do func() error) (err error) {
	final := d.failStop.write(func() error {
		if err = do(); wal.IsShortage(err) {
			return nil
		}
		return err
	})
	return cmp.Or(final, err)
}

func (d failStopDir) Sync() error { return d.change(d.Dir.Sync) }

func (d failStopDir) Rename(from, to string) error {
	return d.change(func() error { return d.Dir.Rename(from, to) })
}

func (d failStopDir) Remove(name string) error {
	return d.change(func() error { return d.Dir.Remove(name) })
}

func (d failStopDir) Create(name string) (wal.File, error) {
	var file wal.File
	err := d.change(func() (err error) {
		file, err = d.Dir.Create(name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return failStopFile{file, d.failStop}, nil
}

type failStopFile struct {
	wal.File
	failStop *failStop
}

func (f failStopFile) Sync() error { return f.failStop.write(f.File.Sync) }

func (f failStopFile) WriteAt(p []byte, offset int64) (n int, _ error) {
	err := f.failStop.write(func() (err error) {
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	return n, err
}

// commitTracker is what later releases of raft look for in a log store, to replay
// committed entries as they start.
type commitTracker interface {
	StageCommitIndex(index uint64) error
	GetCommitIndex() (uint64, error)
}

// trackingLog shows raft a commitTracker through our wrappers.
type trackingLog struct {
	raft.LogStore
	commitTracker
	failStop *failStop
}

func (s trackingLog) StageCommitIndex(index uint64) error {
	return s.failStop.write(func() error { return s.commitTracker.StageCommitIndex(index) })
}

type failStopStable struct {
	raft.StableStore
	failStop *failStop
}

func (s failStopStable) Set(key, value []byte) error {
	return s.failStop.write(func() error { return s.StableStore.Set(key, value) })
}

// SetUint64 hides a failure from raft, which would panic. That is safe only
// because the node is cut off, and can store nothing more.
func (s failStopStable) SetUint64(key []byte, value uint64) error {
	_ = s.failStop.write(func() error { return s.StableStore.SetUint64(key, value) })
	return nil
}
