package storage

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
)

var errClosed = errors.New("the stores are closed")

// fuse blows at the first write that fails. Left to itself, raft only logs a
// failed entry on a follower, and panics at a failed term; and after a failed
// fsync nobody knows what the file holds. So the node stops.
type fuse struct {
	once  sync.Once
	cut   func()
	err   atomic.Pointer[error]
	blown chan struct{}
	pulse health.Pulse
}

func newFuse() *fuse { return &fuse{cut: func() {}, blown: make(chan struct{})} }

func (f *fuse) write(do func() error) error {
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
			close(f.blown)
		})
	}
	return err
}

func (f *fuse) disarm() { f.once.Do(func() { f.err.Store(&errClosed) }) }

// OnFailure names what to do before a failed write returns. It must cut the node
// off from its peers. Call it before raft starts.
func (d *Disk) OnFailure(cut func()) { d.fuse.cut = cut }

// Failed is closed when a write has failed.
func (d *Disk) Failed() <-chan struct{} { return d.fuse.blown }

// Err describes the write that failed, or is nil.
func (d *Disk) Err() error {
	err := d.fuse.err.Load()
	if err == nil {
		return nil
	}
	return d.Blame(cannotWrite(*err))
}

// Pulse shows whether writes are moving.
func (d *Disk) Pulse() *health.Pulse { return &d.fuse.pulse }

type fusedLog struct {
	raft.LogStore
	fuse *fuse
}

func (s fusedLog) StoreLog(l *raft.Log) error { return s.StoreLogs([]*raft.Log{l}) }

func (s fusedLog) StoreLogs(logs []*raft.Log) error {
	return s.fuse.write(func() error { return s.LogStore.StoreLogs(logs) })
}

func (s fusedLog) DeleteRange(first, last uint64) error {
	return s.fuse.write(func() error { return s.LogStore.DeleteRange(first, last) })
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
	fuse *fuse
}

func (s trackingLog) StageCommitIndex(index uint64) error {
	return s.fuse.write(func() error { return s.commitTracker.StageCommitIndex(index) })
}

type fusedStable struct {
	raft.StableStore
	fuse *fuse
}

func (s fusedStable) Set(key, value []byte) error {
	return s.fuse.write(func() error { return s.StableStore.Set(key, value) })
}

// SetUint64 hides a failure from raft, which would panic. That is safe only
// because the fuse has blown: the node is cut off, and can store nothing more.
func (s fusedStable) SetUint64(key []byte, value uint64) error {
	_ = s.fuse.write(func() error { return s.StableStore.SetUint64(key, value) })
	return nil
}
