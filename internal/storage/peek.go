package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/raftonce/raftonce/internal/wal"
)

// Peek opens the default log and stable store of a stopped node, read-only. The
// result has no snapshot store. If the segments are damaged, damage says how, and the log ends before it.
func Peek(dir string) (_ *Disk, damage, err error) {
	d := &Disk{Dir: dir, Guarded: newGuarded(Stores{})}
	defer func() {
		if p := recover(); p != nil {
			err = d.Blame(fmt.Errorf("%s is corrupt (%v)", BoltFile, p))
		}
	}()
	d.bolt, err = raftboltdb.New(raftboltdb.Options{
		Path:        filepath.Join(dir, BoltFile),
		BoltOptions: &bbolt.Options{Timeout: lockTimeout, ReadOnly: true},
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, nil, d.Blame(errors.New("it is in use; stop its node first"))
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil, d.Blame(fmt.Errorf("it has no %s; name the Dir of a node that uses the default stores", BoltFile))
	case err != nil:
		return nil, nil, d.Blame(fmt.Errorf("cannot read %s: %w", BoltFile, err))
	}
	d.log = &movingLog{old: d.bolt}
	d.Log, d.Stable = d.log, d.bolt
	segments := wal.SystemDir(filepath.Join(dir, LogDir))
	found, err := wal.Read(segments)
	if err != nil {
		return nil, nil, errors.Join(d.Blame(cannotRead(err)), d.Close())
	}
	// The identity may be damaged, or in a store of the user's.
	identity, _ := d.LoadIdentity()
	if !found.HasEntries() && (identity == nil || identity.Format < movedLayout) {
		return d, nil, nil
	}
	d.log.entries.Store(cmp.Or(found.BeforeDamage, found.Entries))
	return d, cmp.Or(checkOwner(found, identity, segments), found.Damage), nil
}
