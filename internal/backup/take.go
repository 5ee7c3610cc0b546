package backup

import (
	"context"
	"io"
	"time"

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
	meta, snapshot, err := m.OpenSnapshot(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = snapshot.Close() }()
	lineage := m.Self.Identity().Lineage
	h := header{Cluster: lineage.Cluster, Ancestors: lineage.Ancestors, Index: meta.Index, Term: meta.Term, Time: began}
	return write(w, h, storage.Until(ctx, snapshot))
}
