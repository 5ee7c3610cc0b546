package storage

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/raftapi"
)

// Guarded is raft's three stores behind our fixes, whoever has opened them. After one
// write has failed, all do. It is safe for concurrent use.
type Guarded struct {
	Stores // as raft is to see them
	Needs  *Needs

	snapshots *snapshots
	failStop  *failStop
	noting    chan struct{} // holds a token while the notes are changed
}

func newGuarded(given Stores) *Guarded {
	return &Guarded{Stores: given, Needs: new(Needs), failStop: newFailStop(), noting: make(chan struct{}, 1)}
}

// guard puts cache above failStop, since a cache may keep only the text of an error.
func (g *Guarded) guard(bare Stores, cache func(raft.LogStore) raft.LogStore) {
	cached := cache(failStopLog{bare.Log, g.failStop})
	g.snapshots = &snapshots{SnapshotStore: bare.Snapshots, log: cached, guarded: g, failStop: g.failStop}
	g.Stores = Stores{Log: heldLog{cached, g}, Stable: failStopStable{bare.Stable, g.failStop}, Snapshots: g.snapshots}
}

// Newest describes the newest snapshot, and is the zero value if there is none.
func (g *Guarded) Newest() (raft.SnapshotMeta, error) {
	all, err := g.Snapshots.List()
	if err != nil || len(all) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *all[0], nil
}

// OnFailure names what to do before a failed write returns. It must cut the node
// off from its peers. Call it before raft starts.
func (g *Guarded) OnFailure(cut func()) { g.failStop.cut.Store(&cut) }

// Failed is closed when a write has failed.
func (g *Guarded) Failed() <-chan struct{} { return g.failStop.failed }

// Pulse shows whether writes are moving.
func (g *Guarded) Pulse() *health.Pulse { return &g.failStop.writes.pulse }

// SnapshotSize is the size of the newest snapshot. Like the next two, it reads nothing from disk.
func (g *Guarded) SnapshotSize() int64 { return g.snapshots.known().Size }

// SnapshotPlace is that of the last entry in the newest snapshot.
func (g *Guarded) SnapshotPlace() raftapi.Position {
	newest := g.snapshots.known()
	return placeOf(&newest)
}

// SnapshotBegun is the place of the furthest snapshot that has been begun since Open, unless that one has failed.
func (g *Guarded) SnapshotBegun() raftapi.Position {
	g.snapshots.mu.Lock()
	defer g.snapshots.mu.Unlock()
	return g.snapshots.begun
}

// AwaitRestore waits for a call of r.Restore that is under way, and lets no other begin. Call
// it before r.Shutdown: raft panics if it is shut down while its machine restores for one.
func (g *Guarded) AwaitRestore(r *raft.Raft) {
	g.snapshots.mu.Lock()
	g.snapshots.sealed = true
	g.snapshots.mu.Unlock()
	for r.State() == raft.Leader && r.AppliedIndex() < g.SnapshotBegun().Index {
		time.Sleep(10 * time.Millisecond) // raft gives no signal
	}
}

// Failure describes the write that failed, or is nil.
func (g *Guarded) Failure() error { return g.failStop.explain() }

// Halt does what a failed write does, for a cause that has its way out.
func (g *Guarded) Halt(cause error) { g.failStop.fail(explainedError{cause}) }
