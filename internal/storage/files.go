package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// SnapshotDir is where raft's file store keeps a directory for each snapshot,
// named term-index-time.
const SnapshotDir = "snapshots"

// partial ends the name of a snapshot that is being written.
const partial = ".tmp"

// files is raft's file store. That leaves a snapshot which fails on a full disk where
// it is, and does not sync the names of a snapshot's two files.
type files struct {
	raft.SnapshotStore
	dir string
}

func openFiles(dir string, log hclog.Logger) (raft.SnapshotStore, error) {
	store, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, log)
	if err != nil {
		return nil, err
	}
	f := files{store, filepath.Join(dir, SnapshotDir)}
	return f, f.check()
}

func (f files) check() error {
	corrupt := func(name string) error {
		path := filepath.Join(f.dir, name)
		if _, err := os.ReadFile(filepath.Join(path, "meta.json")); isPassing(err) {
			return cannotRead(err)
		}
		return fmt.Errorf("snapshot %q is corrupt; %s", path, WayOut)
	}
	readable, err := f.List()
	if err != nil {
		return err
	}
	// The description has no checksum, and raft would go on from a wrong index.
	if len(readable) > 0 && !strings.HasPrefix(readable[0].ID, prefix(readable[0].Term, readable[0].Index)) {
		return corrupt(readable[0].ID)
	}
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		var term, index uint64
		if _, unknown := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &index); unknown != nil {
			continue
		}
		switch {
		case strings.HasSuffix(entry.Name(), partial): // left by a crash
			err = errors.Join(err, f.discard(entry.Name()))
		case len(readable) == 0 || (term >= readable[0].Term && index > readable[0].Index):
			// The store skips it, and raft would start without what it holds.
			return corrupt(entry.Name())
		}
	}
	return err
}

func prefix(term, index uint64) string { return fmt.Sprintf("%d-%d-", term, index) }

// discard empties the file first, since the store may have left it open.
func (f files) discard(name string) error {
	_ = os.Truncate(filepath.Join(f.dir, name, "state.bin"), 0) // it need not exist
	return os.RemoveAll(filepath.Join(f.dir, name))
}

func (f files) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, trans raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := f.SnapshotStore.Create(version, index, term, members, membersIndex, trans)
	if err == nil {
		return &fileSink{SnapshotSink: sink, store: f}, nil
	}
	entries, _ := os.ReadDir(f.dir) // what stays is removed at the next start
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, prefix(term, index)) && strings.HasSuffix(name, partial) {
			_ = f.discard(name)
		}
	}
	return nil, err
}

type fileSink struct {
	raft.SnapshotSink
	store    files
	unsynced int
}

// Write syncs as it goes, as a SyncingWriter does.
func (s *fileSink) Write(p []byte) (int, error) {
	n, err := s.SnapshotSink.Write(p)
	if s.unsynced += n; err != nil || s.unsynced < syncEvery {
		return n, err
	}
	s.unsynced = 0
	file, err := os.OpenFile(filepath.Join(s.store.dir, s.ID()+partial, "state.bin"), os.O_WRONLY, 0) // the sink hides its own
	if err != nil {
		return n, err
	}
	return n, errors.Join(file.Sync(), file.Close())
}

func (s *fileSink) Close() error {
	if err := syncDir(filepath.Join(s.store.dir, s.ID()+partial)); err != nil {
		return errors.Join(err, s.Cancel())
	}
	if err := s.SnapshotSink.Close(); err != nil {
		return errors.Join(err, s.store.discard(s.ID()+partial))
	}
	return nil
}

func (s *fileSink) Cancel() error {
	_ = s.SnapshotSink.Cancel() // it fails if it cannot write what is about to be deleted
	return s.store.discard(s.ID() + partial)
}
