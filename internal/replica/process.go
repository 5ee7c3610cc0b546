package replica

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/storage"
)

// Process is what a machine knows of its own process. None of it is replicated, and
// none of it takes a lock.
type Process struct {
	version           uint64 // of the service
	claimed           atomic.Bool
	sawSnapshot       atomic.Bool
	restores          atomic.Uint64
	restoring         queue.Bell
	inUse             chan struct{}
	midRestore        atomic.Bool
	done              atomic.Uint64
	applying, reading health.Pulse
	logBytes          atomic.Int64
	snapshotSize      atomic.Int64
	stubs             atomic.Bool
	halt              atomic.Pointer[storage.Guarded]
	shutDown          context.Context // ends with raft
	noteShutdown      context.CancelFunc
	newestIsPlain     func() bool // may be nil
}

// Claim reports whether the machine had no node attached. With two, its clock
// would run at twice the speed.
func (p *Process) Claim() bool { return p.claimed.CompareAndSwap(false, true) }

// SeeSnapshots says how to tell that the newest snapshot has no tables of ours. Call it before raft starts.
func (p *Process) SeeSnapshots(newestIsPlain func() bool) { p.newestIsPlain = newestIsPlain }

// RunsOn names a raft that has started, and its stores, which a Restore that fails must halt.
func (p *Process) RunsOn(r *raft.Raft, stores *storage.Guarded) {
	p.halt.Store(stores)
	// This is for a Shutdown of the program's own.
	r.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if state, ok := o.Data.(raft.RaftState); ok && state == raft.Shutdown {
			p.noteShutdown()
		}
		return false
	}))
}

// ShutDown shuts raft down, and tells the machine first. Raft would tell it an instant after it may skip entries.
// Seal the snapshot store before, with AwaitRestore: a snapshot's index would count entries that are left over.
func (p *Process) ShutDown(r *raft.Raft) raft.Future {
	p.noteShutdown()
	return r.Shutdown()
}

// IsShutDown reports whether a raft with that state has been shut down. From then on it may skip entries, so a
// barrier proves nothing. The state alone can miss that, since a last request can set it back.
func (p *Process) IsShutDown(state raft.RaftState) bool {
	return state == raft.Shutdown || p.shutDown.Err() != nil
}

// ShuttingDown is closed once IsShutDown holds for any state.
func (p *Process) ShuttingDown() <-chan struct{} { return p.shutDown.Done() }

// Release undoes Claim.
func (p *Process) Release() { p.claimed.Store(false) }

// SawSnapshot reports whether raft has ever taken or restored a snapshot here.
func (p *Process) SawSnapshot() bool { return p.sawSnapshot.Load() }

// Restores counts the calls of Restore.
func (p *Process) Restores() uint64 { return p.restores.Load() }

// Restoring wakes its one reader when Restores has risen.
func (p *Process) Restoring() <-chan struct{} { return p.restoring }

// InUse is closed when a wrapper has first seen an entry or a snapshot of ours.
func (p *Process) InUse() <-chan struct{} { return p.inUse }

// IsRestoring reports whether a call of Restore is under way.
func (p *Process) IsRestoring() bool { return p.midRestore.Load() }

// Done is the index of the last entry that the machine has finished.
func (p *Process) Done() uint64 { return p.done.Load() }

// Pulses show whether the service is applying entries, and whether it is being read.
func (p *Process) Pulses() (applying, reading *health.Pulse) { return &p.applying, &p.reading }

// LogBytes is the size of all entries that a service's machine has been given since it was made.
func (p *Process) LogBytes() int64 { return p.logBytes.Load() }

// SnapshotSize is that of the last snapshot that a service's machine wrote or read, or 0 if it writes stubs.
func (p *Process) SnapshotSize() int64 {
	if p.stubs.Load() {
		return 0
	}
	return p.snapshotSize.Load()
}

// WriteStubs has a service on disk leave its state out of its snapshots.
func (p *Process) WriteStubs() { p.stubs.Store(true) }

func (p *Process) noteRestore() {
	p.sawSnapshot.Store(true)
	p.restores.Add(1)
	p.restoring.Ring()
}
