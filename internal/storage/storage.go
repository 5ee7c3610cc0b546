// Package storage owns what a node keeps on disk: raft's three stores, and the
// node's identity.
package storage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const (
	// BoltFile holds the log, raft's votes and the identity.
	BoltFile = "raft.db"

	// cachedEntries spares the leader reading back what it has just written.
	cachedEntries = 32
	keptSnapshots = 2
)

// Stores is what raft keeps on disk.
type Stores struct {
	Log       raft.LogStore
	Stable    raft.StableStore
	Snapshots raft.SnapshotStore
}

// Disk is a node's open stores. After one write has failed, all do.
type Disk struct {
	Stores
	Dir string

	snapshots *snapshots
	hold      Hold
	fuse      *fuse
	bolt      *raftboltdb.BoltStore // nil if the user gave both of its stores
}

// Open uses the given stores, and for each that is nil the default one in dir.
func Open(dir string, given Stores, log hclog.Logger) (*Disk, error) {
	d := &Disk{Stores: given, Dir: dir, fuse: newFuse(), hold: func() (uint64, int64) { return 0, 0 }}
	if err := d.open(log); err != nil {
		return nil, errors.Join(d.Blame(err), d.Close())
	}
	return d, nil
}

func (d *Disk) open(log hclog.Logger) error {
	if err := d.openDefaults(log); err != nil {
		return err
	}
	tracker, tracks := d.Log.(commitTracker)
	// The fuse goes beneath the cache, which keeps only the text of an error.
	cached, err := raft.NewLogCache(cachedEntries, fusedLog{d.Log, d.fuse})
	if err != nil {
		return err
	}
	d.snapshots = &snapshots{SnapshotStore: d.Snapshots, log: cached, fuse: d.fuse}
	d.Stores = Stores{Log: heldLog{cached, d}, Stable: fusedStable{d.Stable, d.fuse}, Snapshots: d.snapshots}
	if tracks {
		d.Log = trackingLog{d.Log, tracker, d.fuse}
	}
	if err := d.checkLog(log); err != nil {
		return err
	}
	return d.snapshots.tidy()
}

// openDefaults opens each store that was not given.
func (d *Disk) openDefaults(log hclog.Logger) (err error) {
	if err := os.MkdirAll(d.Dir, 0o700); err != nil {
		return err
	}
	if d.Log == nil || d.Stable == nil {
		if err := checkNotLost(d.Dir); err != nil {
			return err
		}
		if d.bolt, err = openBolt(filepath.Join(d.Dir, BoltFile)); err != nil {
			return err
		}
		d.Log, d.Stable = cmp.Or[raft.LogStore](d.Log, d.bolt), cmp.Or[raft.StableStore](d.Stable, d.bolt)
	}
	if d.Snapshots == nil {
		if d.Snapshots, err = openFiles(d.Dir, log); err != nil {
			return err
		}
	}
	if err := syncPath(d.Dir); err != nil || d.bolt == nil {
		return err
	}
	return mark(d.Dir)
}

// Blame puts the directory's name on an error.
func (d *Disk) Blame(err error) error { return fmt.Errorf("data directory %q: %w", d.Dir, err) }

// IsEmpty reports whether raft has stored nothing.
func (d *Disk) IsEmpty() (bool, error) {
	has, err := raft.HasExistingState(d.Log, d.Stable, d.Snapshots)
	return !has, err
}

// Newest describes the newest snapshot, and is the zero value if there is none.
func (d *Disk) Newest() (raft.SnapshotMeta, error) {
	all, err := d.Snapshots.List()
	if err != nil || len(all) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *all[0], nil
}

// Close releases the directory. Stores that were given stay open.
func (d *Disk) Close() error {
	d.fuse.disarm()
	if d.bolt == nil {
		return nil
	}
	return d.bolt.Close()
}
