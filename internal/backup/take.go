package backup

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/member"
	"github.com/raftonce/raftonce/internal/storage"
)

// Take writes a backup that has every command acked before the call. On a node
// that does not lead it writes nothing, and the error matches raft.ErrNotLeader.
func Take(ctx context.Context, m *member.Member, server *leader.Server, w io.Writer) error {
	began := time.Now().UTC()
	// This puts the cluster's ID into a state that is still empty, and by that ID a restore is noticed.
	if err := server.Barrier(ctx); err != nil {
		return err
	}
	taking, err := m.Snapshot(ctx)
	if err != nil {
		return fmt.Errorf("cannot take a snapshot: %w", err)
	}
	meta, snapshot, err := open(ctx, taking)
	if err != nil {
		return fmt.Errorf("cannot open the snapshot: %w", err)
	}
	defer func() { _ = snapshot.Close() }()
	lineage := m.Self.Identity().Lineage
	h := header{Cluster: lineage.Cluster, Ancestors: lineage.Ancestors, Index: meta.Index, Term: meta.Term, Time: began}
	return write(w, h, storage.Until(ctx, snapshot))
}

// open returns when ctx ends, though a state on disk is copied as its snapshot is opened.
func open(ctx context.Context, taken raft.SnapshotFuture) (*raft.SnapshotMeta, io.ReadCloser, error) {
	type opened struct {
		meta    *raft.SnapshotMeta
		content io.ReadCloser
		err     error
	}
	result := make(chan opened)
	go func() {
		var o opened
		o.meta, o.content, o.err = taken.Open()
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
