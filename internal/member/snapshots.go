package member

import (
	"context"
	"errors"
	"fmt"
	"io"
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

// OpenSnapshot takes one, and opens it. For a state on disk that makes a copy, which cannot be called off, and
// which holds the log until it is done. So callers wait their turn here, where they can give up and leave nothing.
func (m *Member) OpenSnapshot(ctx context.Context) (*raft.SnapshotMeta, io.ReadCloser, error) {
	select {
	case m.opening <- struct{}{}:
	case <-m.ctx.Done():
		return nil, nil, raft.ErrRaftShutdown
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	result := make(chan opened)
	go func() {
		o := m.takeAndOpen(ctx)
		<-m.opening
		select {
		case result <- o:
		case <-ctx.Done():
			if o.err == nil {
				_ = o.content.Close()
			}
		}
	}()
	select {
	case o := <-result:
		return o.meta, o.content, o.err
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
}

type opened struct {
	meta    *raft.SnapshotMeta
	content io.ReadCloser
	err     error
}

func (m *Member) takeAndOpen(ctx context.Context) opened {
	taken, err := m.Snapshot(ctx)
	if err != nil {
		return opened{err: fmt.Errorf("cannot take a snapshot: %w", err)}
	}
	meta, content, err := taken.Open()
	if err != nil {
		return opened{err: fmt.Errorf("cannot open the snapshot: %w", err)}
	}
	return opened{meta: meta, content: content}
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
