package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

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
	a.extensions = &extensionsLog{LogStore: given.Log, guarded: a.Guarded}
	a.guard(Stores{Log: a.extensions, Stable: given.Stable, Snapshots: given.Snapshots}, newRecentLog)
	switch given.Snapshots.(type) {
	case *raft.FileSnapshotStore, *raft.InmemSnapshotStore:
		a.snapshots.keepsBytes.Store(true)
	}
	notes, err := a.Notes()
	if err == nil {
		err = cmp.Or(a.extensions.checkKept(notes.Enabled), a.snapshots.disown())
	}
	if err != nil {
		return nil, err
	}
	return a, a.snapshots.tidy()
}

// NewestIsPlain reports whether the newest snapshot is known to have no tables of ours.
func (a *Adopted) NewestIsPlain() bool {
	ours, err := a.snapshots.startsAsOurs(a.snapshots.known().ID)
	return err == nil && !ours
}

// NewestHasTables reports whether there is a snapshot, and that is known to have them.
func (a *Adopted) NewestHasTables() bool {
	id := a.snapshots.known().ID
	if id == "" {
		return false
	}
	ours, _ := a.snapshots.startsAsOurs(id)
	return ours
}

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
//
// Once a copy is in the store, it takes a snapshot in its place, and only the end of running stops
// that. Like TryLog, it may wait for raft beyond the end of either.
func (a *Adopted) TrySnapshots(ctx, running context.Context, r *raft.Raft, trans raft.Transport, tables []byte) error {
	if a.snapshots.keepsBytes.Load() {
		return nil
	}
	if a.snapshots.known().ID == "" {
		if err := raftapi.Await(ctx, r.Snapshot()); err != nil {
			return fmt.Errorf("cannot take a snapshot with which to try the snapshot store; call Enable again when that works: %w", err)
		}
	}
	newest, err := a.Newest()
	if err != nil || newest.ID == "" {
		return cmp.Or(err, errNotKept)
	}
	if ours, err := a.snapshots.startsAsOurs(newest.ID); err != nil || ours {
		return err
	}
	stored, err := a.copyBehind(ctx, tables, newest.ID, trans)
	if err == nil && !a.snapshots.keepsBytes.Load() {
		err = errors.New("another snapshot has overtaken the trial of the snapshot store; call Enable again")
	}
	// Until keys are enabled, the program may still go back to a release that cannot read the copy.
	if stored {
		if failure := cmp.Or(raftapi.Await(running, r.Barrier(0)), raftapi.Await(running, r.Snapshot())); failure != nil && err != nil {
			err = fmt.Errorf("%w; and no snapshot could be taken in place of the one that was tried: %w", err, failure)
		}
	}
	return err
}

// copyBehind goes through a file, since a store may take no snapshot while one is being read. It reports
// whether the store may have the copy.
func (a *Adopted) copyBehind(ctx context.Context, tables []byte, id string, trans raft.Transport) (stored bool, _ error) {
	spool, err := os.CreateTemp("", "raftonce-snapshot")
	if err != nil {
		return false, err
	}
	defer func() { _, _ = spool.Close(), os.Remove(spool.Name()) }()
	meta, content, err := a.Snapshots.Open(id)
	if err != nil {
		return false, err
	}
	size, err := io.Copy(spool, io.MultiReader(bytes.NewReader(tables), Until(ctx, content)))
	if err = cmp.Or(err, content.Close()); err != nil {
		return false, err
	}
	time.Sleep(time.Millisecond) // stores name a snapshot by its index and the millisecond
	to, err := a.Snapshots.Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, trans)
	if err != nil {
		return false, fmt.Errorf("cannot try the snapshot store; call Enable again when it takes a snapshot: %w", err)
	}
	if _, err := io.Copy(to, Until(ctx, io.NewSectionReader(spool, 0, size))); err != nil {
		return false, errors.Join(err, to.Cancel())
	}
	a.snapshots.doubtful.Store(true)
	if err = to.Close(); err != nil && !errors.Is(err, errNotKept) && !isPassing(err) {
		err = fmt.Errorf("%w: %w", errNotKept, err)
	}
	return true, err
}

// RaiseTerm is for stores that have lost their term with their log. Raft would go on from 0, behind its snapshot.
// If it has done so already, only a recovery may use them: the guard takes an entry of an earlier term
// than a snapshot's for proof that this never committed.
func (a *Adopted) RaiseTerm() error {
	term, err := a.Stable.GetUint64([]byte(TermKey))
	if err != nil && !isNotFound(err) {
		return err
	}
	snapshot := a.SnapshotPlace()
	if term >= snapshot.Term {
		return nil
	}
	last, err := a.Log.LastIndex()
	if err != nil {
		return err
	}
	if last > snapshot.Index {
		return fmt.Errorf("the log goes on in term %d after a snapshot of term %d, as raft.RecoverCluster leaves it when the stored term was lost; "+
			"run raftonce.RecoverCluster on the member with the longest log, and add the others with empty stores", term, snapshot.Term)
	}
	return a.Stable.SetUint64([]byte(TermKey), snapshot.Term)
}

// isNotFound goes by the text, as raft does: each store has an error of its own.
func isNotFound(err error) bool { return err != nil && err.Error() == "not found" }
