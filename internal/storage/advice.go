package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/raftonce/raftonce/internal/wire"
)

// What to do about a directory. It may be the best copy that is left, so no advice
// destroys it; and only damage that is proven is called damage.
const (
	// Rejoin is how a node gets a new directory.
	Rejoin = "move the directory aside, and start with an empty directory"
	// WayOut ends an error about a directory that is damaged.
	WayOut = "if the other members are sound, " + Rejoin + " to rejoin; if not, restore a backup"

	// checkStores comes first where something is missing, and may only be elsewhere.
	checkStores = "check that Dir and the stores in Config are those that the node ran with"
	mendDisk    = "free some space or mend the disk, and start the node again"
)

// isPassing reports whether err is the system's failure to read, as for want of
// descriptors or permission, which says nothing of what is stored.
func isPassing(err error) bool {
	return errors.As(err, new(syscall.Errno)) && !errors.Is(err, fs.ErrNotExist)
}

func cannotRead(cause error) error {
	return fmt.Errorf("cannot read: %w; mend that, and start the node again", cause)
}

func cannotWrite(cause error) error { return fmt.Errorf("cannot write: %w; %s", cause, mendDisk) }

// Unusable explains why raft could not start on the stores. The cause is often no
// damage, but a release of the service that is too old or cannot read its own snapshot.
func (d *Disk) Unusable(cause error) error {
	newest := d.snapshots.known()
	switch err := d.checkSnapshot(newest.ID); {
	case errors.Is(cause, wire.ErrFormat):
		return d.Blame(cause)
	case isPassing(err):
		return d.Blame(cannotRead(err))
	case err != nil:
		return d.Blame(fmt.Errorf("snapshot %q is corrupt: %w; %s", filepath.Join(d.Dir, SnapshotDir, newest.ID), err, WayOut))
	}
	return d.Blame(fmt.Errorf("%w; the directory has passed its checks, so keep it as it is", cause))
}

func (d *Disk) checkSnapshot(id string) error {
	if id == "" {
		return nil
	}
	_, content, err := d.Snapshots.Open(id)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if err := wire.ReadItems(content, func(wire.Item) error { return nil }); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, wire.NewSectionReader(content))
	return err
}
