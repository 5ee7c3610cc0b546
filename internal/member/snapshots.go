package member

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/hashicorp/raft"
)

// keepState is how long a node that writes stubs keeps a whole snapshot at the least.
const keepState = time.Minute

// Snapshot takes one, which can then be opened.
func (m *Member) Snapshot(ctx context.Context) (raft.SnapshotFuture, error) {
	return m.snapshot(ctx, math.MaxUint64)
}

// Cut takes a snapshot, and keeps no more of the log than trailing entries, for nobody's sake.
func (m *Member) Cut(trailing uint64) error {
	m.Disk.Needs.ForgetAll()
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

// dropState writes stubs until the store has let go of a whole snapshot, such as the one that this
// node joined with. That is as large as the database, and in an idle cluster it would stay.
func (m *Member) dropState() {
	for kept := false; m.pause(keepState); {
		keeps := m.Disk.KeepsState()
		if keeps && kept {
			_, _ = m.Snapshot(m.ctx) // the next round tries again
		}
		kept = keeps
	}
}
