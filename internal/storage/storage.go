// Package storage owns what a node keeps on disk: raft's three stores, and the
// node's identity. It has every fix to raft's use of stores and snapshots.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/wal"
)

const (
	// BoltFile holds raft's term and vote, the identity, and the log until that has moved.
	BoltFile = "raft.db"

	// TermKey is where raft keeps its term in the stable store.
	TermKey = "CurrentTerm"
	// cachedEntries spares the leader reading back what it has just written.
	cachedEntries = 32
	keptSnapshots = 2
)

// Stores is what raft keeps on disk.
type Stores struct {
	Log       raft.LogStore
	Stable    raft.StableStore
	Snapshots raft.SnapshotStore

	// Segments, if set, is where the log moves to, even one that was given. WrapLog, if set,
	// sees the whole log. Both are for tests.
	Segments wal.Dir
	WrapLog  func(raft.LogStore) raft.LogStore
}

// Disk is the open stores of a node from Start.
type Disk struct {
	*Guarded
	Dir string

	log      *movingLog
	segments wal.Dir               // nil if the log is the user's, and so stays where it is
	saving   chan struct{}         // holds a token while the identity is stored
	bolt     *raftboltdb.BoltStore // nil if the user gave both of its stores
}

// Open uses the given stores, and for each that is nil the default one in dir.
func Open(dir string, given Stores, log hclog.Logger) (*Disk, error) {
	d, err := Examine(dir, given, log)
	if err != nil {
		return nil, err
	}
	if _, err := d.log.writable(); err != nil {
		return nil, errors.Join(d.Blame(cannotWrite(err)), d.Close())
	}
	return d, nil
}

// Examine is Open for one goroutine that may come to change nothing, and for no raft: the log's
// segments stay as they are until an entry is stored or deleted.
func Examine(dir string, given Stores, log hclog.Logger) (*Disk, error) {
	d := &Disk{Guarded: newGuarded(given), Dir: dir, saving: make(chan struct{}, 1)}
	if err := d.open(log); err != nil {
		return nil, errors.Join(d.Blame(err), d.Close())
	}
	return d, nil
}

func (d *Disk) open(log hclog.Logger) error {
	if d.Log == nil && d.Segments == nil {
		d.Segments = wal.SystemDir(filepath.Join(d.Dir, LogDir))
	}
	if d.Segments != nil {
		d.segments = failStopDir{d.Segments, d.failStop}
	}
	ownFiles := d.Snapshots == nil
	if err := d.openDefaults(log); err != nil {
		return err
	}
	d.log = &movingLog{old: d.Log, failed: d.failStop.fail}
	if err := d.readSegments(log); err != nil {
		return err
	}
	var whole raft.LogStore = d.log
	if d.WrapLog != nil {
		whole = d.WrapLog(whole)
	}
	tracker, tracks := d.Log.(commitTracker)
	d.guard(Stores{Log: whole, Stable: syncedFirst{d.Stable, d.log}, Snapshots: closingOnce{d.Snapshots}}, func(store raft.LogStore) raft.LogStore {
		cached, _ := raft.NewLogCache(cachedEntries, store) // which fails only for a size of 0
		return cached
	})
	if tracks && d.segments == nil {
		d.Log = trackingLog{d.Log, tracker, d.failStop}
	}
	d.snapshots.keepsBytes.Store(ownFiles)
	if err := checkLog(d, log); err != nil {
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
	if err := SyncPath(d.Dir); err != nil || d.bolt == nil {
		return err
	}
	return mark(d.Dir)
}

// Bootstrap stores a cluster's first configuration, unless r has a log already.
func (d *Disk) Bootstrap(ctx context.Context, r *raft.Raft, first raft.Configuration) error {
	if r.LastIndex() > 0 {
		return nil
	}
	// Raft's own bootstrap refuses to go on after a crash between its two writes.
	if err := d.Stable.SetUint64([]byte(TermKey), 0); err != nil {
		return err
	}
	if err := raftapi.Await(ctx, r.BootstrapCluster(first)); err != nil {
		return errors.Join(d.Blame(err), d.Err())
	}
	return nil
}

// Blame puts the directory's name on an error.
func (d *Disk) Blame(err error) error { return fmt.Errorf("data directory %q: %w", d.Dir, err) }

// IsEmpty reports whether raft has stored nothing.
func (d *Disk) IsEmpty() (bool, error) {
	has, err := raft.HasExistingState(d.Log, d.Stable, d.Snapshots)
	return !has, err
}

// Close releases the directory. Stores that were given stay open.
func (d *Disk) Close() (err error) {
	if known := d.Err() != nil; d.log != nil {
		if closeErr := d.log.close(); closeErr != nil && !known { // or the log could only say the same again
			err = d.Blame(cannotWrite(closeErr))
		}
	}
	d.failStop.close()
	if d.bolt != nil {
		err = errors.Join(err, d.bolt.Close())
	}
	return err
}

// Err describes the write that failed, or is nil.
func (d *Disk) Err() error {
	if err := d.Failure(); err != nil {
		return d.Blame(err)
	}
	return nil
}
