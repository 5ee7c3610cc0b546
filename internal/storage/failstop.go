package storage

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
)

var errClosed = errors.New("the stores are closed")

// failStop makes every write fail, once one has. Left to itself, raft only logs a
// failed entry on a follower, and panics at a failed term; and after a failed
// fsync nobody knows what the file holds. So the node stops.
type failStop struct {
	once   sync.Once
	cut    func()
	err    atomic.Pointer[error]
	failed chan struct{}
	pulse  health.Pulse
}

func newFailStop() *failStop { return &failStop{cut: func() {}, failed: make(chan struct{})} }

func (f *failStop) write(do func() error) error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	f.pulse.Begin()
	err := do()
	f.pulse.End()
	if err != nil {
		f.once.Do(func() {
			f.err.Store(&err)
			f.cut()
			close(f.failed)
		})
	}
	return err
}

func (f *failStop) close() { f.once.Do(func() { f.err.Store(&errClosed) }) }

// OnFailure names what to do before a failed write returns. It must cut the node
// off from its peers. Call it before raft starts.
func (d *Disk) OnFailure(cut func()) { d.failStop.cut = cut }

// Failed is closed when a write has failed.
func (d *Disk) Failed() <-chan struct{} { return d.failStop.failed }

// Err describes the write that failed, or is nil.
func (d *Disk) Err() error {
	err := d.failStop.err.Load()
	if err == nil {
		return nil
	}
	return d.Blame(cannotWrite(*err))
}

// Pulse shows whether writes are moving.
func (d *Disk) Pulse() *health.Pulse { return &d.failStop.pulse }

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
