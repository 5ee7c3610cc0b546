package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// SnapshotDir is where raft's file store keeps a directory for each snapshot,
// named term-index-time.
const SnapshotDir = "snapshots"

func openSnapshots(dir string, log hclog.Logger) (raft.SnapshotStore, error) {
	store, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, log)
	if err != nil {
		return nil, err
	}
	readable, err := store.List()
	if err != nil {
		return nil, err
	}
	// The description has no checksum, and raft would go on from a wrong index.
	if len(readable) > 0 && !strings.HasPrefix(readable[0].ID, fmt.Sprintf("%d-%d-", readable[0].Term, readable[0].Index)) {
		return nil, fmt.Errorf("snapshot %q is corrupt; %s", filepath.Join(dir, SnapshotDir, readable[0].ID), WayOut)
	}
	entries, err := os.ReadDir(filepath.Join(dir, SnapshotDir))
	for _, entry := range entries {
		path := filepath.Join(dir, SnapshotDir, entry.Name())
		var term, index uint64
		if _, unknown := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &index); unknown != nil {
			continue
		}
		switch {
		case strings.HasSuffix(path, ".tmp"): // left by a crash, and raft never removes it
			err = errors.Join(err, os.RemoveAll(path))
		case len(readable) == 0 || (term >= readable[0].Term && index > readable[0].Index):
			// The store skips it, and raft would start without what it holds.
			return nil, fmt.Errorf("snapshot %q is corrupt; %s", path, WayOut)
		}
	}
	return store, err
}

// newestOnly keeps raft from falling back on an older snapshot, whose log may
// have been compacted away. It also remembers the size of the newest.
type newestOnly struct {
	raft.SnapshotStore
	size *atomic.Int64
}

func (s newestOnly) List() ([]*raft.SnapshotMeta, error) {
	all, err := s.SnapshotStore.List()
	if len(all) == 0 {
		return nil, err
	}
	s.size.Store(all[0].Size)
	return all[:1], err
}

func (s newestOnly) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, trans raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, trans)
	if err != nil {
		return nil, err
	}
	return measuredSink{sink, s}, nil
}

type measuredSink struct {
	raft.SnapshotSink
	store newestOnly
}

func (s measuredSink) Close() error {
	err := s.SnapshotSink.Close()
	_, _ = s.store.List() // for the size
	return err
}

// SnapshotSize is the size of the newest snapshot. It reads nothing from disk.
func (d *Disk) SnapshotSize() int64 { return d.snapshotSize.Load() }

// Unusable explains why raft could not start on the stores.
func (d *Disk) Unusable(cause error) error {
	if errors.Is(cause, wire.ErrFormat) {
		return d.Blame(cause) // the directory is sound, and must not be emptied
	}
	if newest, err := d.Newest(); err == nil && newest.ID != "" {
		_, content, err := d.Snapshots.Open(newest.ID)
		if err != nil {
			cause = fmt.Errorf("snapshot %q is corrupt: %w", filepath.Join(d.Dir, SnapshotDir, newest.ID), err)
		} else {
			_ = content.Close()
		}
	}
	return d.Blame(fmt.Errorf("%w; %s", cause, WayOut))
}
