package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// Adopted is the stores of a program that runs its own raft. They stay the program's to close.
type Adopted struct {
	*Guarded
	extensions *extensionsLog
}

// Adopt puts a program's stores behind our fixes.
func Adopt(given Stores) (*Adopted, error) {
	a := &Adopted{Guarded: newGuarded(given)}
	a.extensions = &extensionsLog{LogStore: given.Log, enabled: func(index uint64) error {
		return a.Note(func(n *Notes) { n.Enabled = cmp.Or(n.Enabled, index) })
	}}
	if err := a.guard(Stores{Log: a.extensions, Stable: given.Stable, Snapshots: given.Snapshots}); err != nil {
		return nil, err
	}
	switch given.Snapshots.(type) {
	case *raft.FileSnapshotStore, *raft.InmemSnapshotStore:
		a.snapshots.keepsBytes.Store(true)
	}
	return a, a.snapshots.tidy()
}

// FallBack is for a newest snapshot from which raft could not start. It reports whether an
// earlier one now stands in its place, with nothing lost.
func (a *Adopted) FallBack() bool { return a.snapshots.fallBack() }

// TryLog finds out, on the leader and with no harm to an FSM, whether the log keeps a wrapper's entries.
func (a *Adopted) TryLog(ctx context.Context, r *raft.Raft) error {
	a.extensions.probing.Store(true)
	err := raftapi.Await(ctx, r.Barrier(0))
	if a.extensions.drops.Load() {
		return errDropsExtensions
	}
	return err
}

// TrySnapshots finds out whether the snapshot store keeps a snapshot that has tables in front. It
// copies the newest one, behind tables that are empty. The FSM takes no part in that, since one
// that writes only what has changed would believe that its changes were kept.
func (a *Adopted) TrySnapshots(ctx context.Context, r *raft.Raft, trans raft.Transport, tables []byte) error {
	if a.snapshots.keepsBytes.Load() {
		return nil
	}
	if a.snapshots.known().ID == "" {
		_ = raftapi.Await(ctx, r.Snapshot()) // with none to copy, the first with tables has to tell
	}
	newest, err := a.Newest()
	if err != nil || newest.ID == "" {
		return cmp.Or(err, ctx.Err())
	}
	if ours, err := a.snapshots.startsAsOurs(newest.ID); err != nil || ours {
		return err
	}
	meta, content, err := a.Snapshots.Open(newest.ID)
	if err != nil {
		return err
	}
	to, err := a.Snapshots.Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, trans)
	if err != nil {
		return errors.Join(fmt.Errorf("cannot try the snapshot store: %w", err), content.Close())
	}
	_, err = io.Copy(to, io.MultiReader(bytes.NewReader(tables), Until(ctx, content)))
	if err = cmp.Or(err, content.Close()); err != nil { // first, since a store may wait for its readers
		return errors.Join(err, to.Cancel())
	}
	if err = to.Close(); err != nil && !errors.Is(err, errNotKept) && !isPassing(err) {
		err = fmt.Errorf("%w: %w", errNotKept, err)
	}
	return err
}
