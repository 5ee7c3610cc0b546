package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/raftonce/raftonce/internal/wal"
)

// readSegments reads the log's segments, if the identity says that it has moved there.
func (d *Disk) readSegments(log hclog.Logger) error {
	identity, err := d.LoadIdentity()
	switch moved := identity != nil && identity.Format >= movedLayout; {
	case err != nil:
		return err
	case moved && d.segments == nil:
		return fmt.Errorf("its log is in %q, and Config.LogStore is set; %s", LogDir, checkStores)
	case !moved && d.segments != nil:
		return explainLog(wal.CheckUnused(d.segments))
	case !moved:
		return nil
	}
	found, err := wal.Read(d.segments)
	if err != nil {
		return cannotRead(err)
	}
	if err := checkOwner(found, identity, d.segments); err != nil {
		return err
	}
	if found.Damage != nil {
		// What lies before the damage is given up, so the snapshot must prove sound first.
		if newest, err := d.Newest(); err != nil || !found.LosesOnlyThrough(newest.Index) || d.checkSnapshot(newest.ID) != nil {
			return explainLog(found.Damage)
		}
		log.Warn(droppedDamage, "error", found.Damage)
	}
	if found.Torn {
		log.Info("the log ended in a write that a crash had cut short; dropped it")
	}
	d.log.found = found
	d.log.entries.Store(found.Entries)
	return nil
}

func checkOwner(found *wal.Found, identity *Identity, dir wal.Dir) error {
	if found.ID != 0 && identity != nil && identity.Log != 0 && found.ID != identity.Log {
		return fmt.Errorf("the log in %q is another node's; %s; %s", dir.Path(""), checkStores, WayOut)
	}
	return nil
}

func explainLog(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, wal.ErrCorrupt):
		return fmt.Errorf("%w; %s", err, WayOut)
	}
	return cannotRead(err)
}

// MoveLog has later entries go to segments, which sync once for each write. It does nothing if the
// log has moved already, or is the user's. It may be called while raft runs.
//
// The first release refuses the directory from then on. So call it only if no member can be of that release.
func (d *Disk) MoveLog() error {
	d.saving <- struct{}{}
	defer func() { <-d.saving }()
	if d.segments == nil || d.log.id() != 0 {
		return nil
	}
	identity, err := d.LoadIdentity()
	if err == nil {
		err = d.makeLogDir()
	}
	if err != nil {
		return err
	}
	segments, err := wal.Create(d.segments)
	if err != nil {
		return err
	}
	// This one write is the move. Before it the segments are empty, and nobody looks at them.
	if err := d.storeIdentity(*identity, segments.ID); err != nil {
		return errors.Join(err, segments.Close())
	}
	d.log.moveTo(segments)
	return nil
}

func (d *Disk) makeLogDir() error {
	if err := os.MkdirAll(filepath.Join(d.Dir, LogDir), 0o700); err != nil {
		return err
	}
	return syncDir(d.Dir)
}

// Overlap lets a leader sync its log while it replicates (Raft thesis, 10.2.1). Call it before raft starts.
//
// While allowed returns true, the log returns from storing entries before they are on disk, and raft
// counts this node towards their quorum too early. So allowed must return true only on a leader
// with other voters, of whom any quorum then has one. And the transport must give raft no follower's
// success until the writes that [Disk.Unsynced] gave before that request are on disk.
func (d *Disk) Overlap(allowed func() bool) { d.log.mayOverlap = allowed }

// Unsynced returns the writes to the log so far.
func (d *Disk) Unsynced() Writes {
	if segments := d.log.writer.Load(); segments != nil {
		return Writes{segments, segments.Written()}
	}
	return Writes{}
}

// Writes stands for the writes to a log up to some moment. An index would not do, since it can be written twice.
type Writes struct {
	log  *wal.Log
	mark wal.Mark
}

// Await returns nil once they are on disk, and an error if they never will be or ctx ends.
func (w Writes) Await(ctx context.Context) error {
	if w.log == nil {
		return nil
	}
	return w.log.Await(ctx, w.mark)
}
