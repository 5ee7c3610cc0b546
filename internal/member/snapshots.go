package member

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
)

// holdBudgets bounds the log that is held back for a follower, in budgets of the compactor.
const holdBudgets = 8

var errUncommitted = errors.New("its state is from a Raft().Restore that was never committed, as the leader was deposed meanwhile; " +
	"the cluster has gone on without it, so " + storage.Rejoin + " to rejoin")

// stopIfRefuted stops a node on which the guard lets nothing apply any more.
func (m *Member) stopIfRefuted() {
	for m.pause(m.round() / 4) {
		if m.Health.Refuted() {
			m.fail(m.Disk.Blame(errUncommitted))
		}
	}
}

// awaitRestore waits for a Raft().Restore that is under way, and lets no other begin. Raft
// panics if it is shut down while the machine restores for one.
func (m *Member) awaitRestore() {
	m.Disk.SealSnapshots()
	for m.Raft.State() == raft.Leader && m.Raft.AppliedIndex() < m.Disk.SnapshotBegun() {
		time.Sleep(10 * time.Millisecond)
	}
}

// hold tells the log what not to cut: a follower that is sent a snapshot needs all
// that follows it, or it would be sent one after another.
func (m *Member) hold() (from uint64, maxBytes int64) {
	if from = m.network.Needed(); from == 0 {
		return 0, 0
	}
	return from, holdBudgets * m.compactor.Budget()
}

// Snapshot takes one, which can then be opened.
func (m *Member) Snapshot(ctx context.Context) (raft.SnapshotFuture, error) {
	return m.snapshot(ctx, math.MaxUint64)
}

// Cut takes a snapshot, and keeps no more of the log than trailing entries, for nobody's sake.
func (m *Member) Cut(trailing uint64) error {
	m.network.ForgetNeeds()
	_, err := m.snapshot(context.Background(), trailing)
	return err
}

func (m *Member) snapshot(ctx context.Context, trailing uint64) (raft.SnapshotFuture, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()
	taken, err := m.compactor.Snapshot(ctx, trailing)
	if errors.Is(err, context.Canceled) && m.ctx.Err() != nil {
		err = raft.ErrRaftShutdown
	}
	return taken, err
}
