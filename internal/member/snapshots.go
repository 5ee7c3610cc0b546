package member

import (
	"context"
	"errors"
	"math"

	"github.com/hashicorp/raft"
)

// holdBudgets bounds the log that is held back for a follower, in budgets of the compactor.
const holdBudgets = 8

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
