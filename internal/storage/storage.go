// Package storage owns a node's data directory.
package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// lockTimeout is how long Bolt waits for a file that another process holds.
	// Without one it waits for ever.
	lockTimeout = time.Second
	// cachedEntries spares the leader reading back what it has just written.
	cachedEntries = 32
	keptSnapshots = 2
)

// Stores is what raft keeps on disk.
type Stores struct {
	Log       raft.LogStore
	Stable    raft.StableStore
	Snapshots raft.SnapshotStore

	bolt *raftboltdb.BoltStore
}

// Open opens the stores in dir, creating what is missing.
func Open(dir string, log hclog.Logger) (*Stores, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("data directory %q: %w", dir, err)
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, "raft.db"),
		// The free list is rebuilt on opening. Writing it with every entry halves
		// the speed after a large compaction. Entries are still synced.
		BoltOptions: &bbolt.Options{Timeout: lockTimeout, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("data directory %q is in use by another node; stop that one, or use another directory", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("data directory %q: %w", dir, err)
	}
	s := &Stores{Stable: bolt, bolt: bolt}
	if s.Log, err = raft.NewLogCache(cachedEntries, bolt); err == nil {
		s.Snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, log)
	}
	if err == nil {
		s.Snapshots, err = tidy(s.Snapshots, s.Log)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %q: %w", dir, err), bolt.Close())
	}
	return s, nil
}

// Close releases the directory.
func (s *Stores) Close() error { return s.bolt.Close() }
