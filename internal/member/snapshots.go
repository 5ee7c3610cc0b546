package member

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/hashicorp/raft"
)

// keepState is how long a node that writes stubs keeps a whole snapshot at the least, since
// another follower may want it too.
const keepState = time.Minute

// WholeSnapshot takes one, which can then be opened.
func (m *Member) WholeSnapshot(ctx context.Context) (raft.SnapshotFuture, error) {
	return m.whileRunning(ctx, m.compactor.Whole)
}

// Snapshot takes one, which may be a stub.
func (m *Member) Snapshot(ctx context.Context) error { return m.cut(ctx, math.MaxUint64) }

// Cut takes a snapshot, and keeps no more of the log than trailing entries, for nobody's sake.
func (m *Member) Cut(trailing uint64) error {
	m.Disk.Needs.ForgetAll()
	return m.cut(context.Background(), trailing)
}

func (m *Member) cut(ctx context.Context, trailing uint64) error {
	_, err := m.whileRunning(ctx, func(ctx context.Context) (raft.SnapshotFuture, error) { return m.compactor.Cut(ctx, trailing) })
	return err
}

func (m *Member) whileRunning(ctx context.Context, take func(context.Context) (raft.SnapshotFuture, error)) (raft.SnapshotFuture, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()
	taken, err := take(ctx)
	if errors.Is(err, context.Canceled) && m.ctx.Err() != nil {
		err = raft.ErrRaftShutdown
	}
	return taken, err
}

// dropState writes stubs until the store has let go of a whole snapshot, which is as large as
// the database. In an idle cluster, nothing else would.
func (m *Member) dropState() {
	for kept := false; m.pause(keepState); {
		keeps := m.Disk.KeepsState()
		if keeps && kept {
			_ = m.Snapshot(m.ctx) // the next round tries again
		}
		kept = keeps
	}
}
