package storage

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// onSync has the test see each sync of a directory, and so must not run in parallel.
func onSync(t *testing.T, see func(path string) error) {
	syncDir = see
	t.Cleanup(func() { syncDir = syncSystemDir })
}

func openDisk(t *testing.T, dir string, given Stores) *Disk {
	disk, err := Open(dir, given, hclog.NewNullLogger())
	noError(t, err)
	t.Cleanup(func() { noError(t, disk.Close()) })
	return disk
}

func begin(t *testing.T, disk *Disk, index uint64) raft.SnapshotSink {
	_, transport := raft.NewInmemTransport("")
	sink, err := disk.Snapshots.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 1, transport)
	noError(t, err)
	_, err = sink.Write([]byte("state"))
	noError(t, err)
	return sink
}

func TestEveryNameThatANodeNeedsIsSynced(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "new", "node")
	var synced []string // each name that was in a directory when it was synced
	onSync(t, func(path string) error {
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			synced = append(synced, filepath.Join(path, entry.Name()))
		}
		return nil
	})
	sink := begin(t, openDisk(t, dir, Stores{}), 5)
	noError(t, sink.Close())

	snapshot := filepath.Join(dir, SnapshotDir, sink.ID()+partial)
	for _, path := range []string{
		filepath.Dir(dir), dir, filepath.Join(dir, BoltFile), filepath.Join(dir, SnapshotDir), filepath.Join(dir, MarkFile),
		filepath.Join(snapshot, "state.bin"), filepath.Join(snapshot, "meta.json"),
	} {
		if !slices.Contains(synced, path) {
			t.Errorf("%s could be lost in a power cut", path)
		}
	}
}

func TestSnapshotThatFailsLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	disk := openDisk(t, dir, Stores{})
	for name, fail := range map[string]func(raft.SnapshotSink) error{
		"at its description": func(sink raft.SnapshotSink) error {
			meta := filepath.Join(dir, SnapshotDir, sink.ID()+partial, "meta.json")
			noError(t, errors.Join(os.Remove(meta), os.Mkdir(meta, 0o700)))
			return sink.Close()
		},
		"at a sync": func(sink raft.SnapshotSink) error {
			onSync(t, func(string) error { return syscall.EIO })
			defer onSync(t, syncSystemDir)
			return sink.Close()
		},
		"and is closed after it was cancelled": func(sink raft.SnapshotSink) error {
			noError(t, sink.Cancel())
			return sink.Close()
		},
	} {
		err := fail(begin(t, disk, 5))
		if left, _ := os.ReadDir(filepath.Join(dir, SnapshotDir)); err == nil || len(left) > 0 || disk.SnapshotBegun().Index != 0 {
			t.Errorf("one that fails %s gave the error %v, and left %v", name, err, left)
		}
	}
}

type unopenable struct{ raft.SnapshotStore }

func (unopenable) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return nil, nil, syscall.EMFILE
}

func TestSnapshotThatHasReplacedTheLogAndDoesNotOpenStopsTheNode(t *testing.T) {
	disk := openDisk(t, t.TempDir(), Stores{Snapshots: unopenable{raft.NewInmemSnapshotStore()}})
	noError(t, disk.Log.StoreLog(&raft.Log{Index: 1, Term: 1}))
	for _, c := range []struct {
		index uint64
		stops bool
	}{{1, false}, {5, true}} {
		sink := begin(t, disk, c.index)
		noError(t, sink.Close())
		if _, _, err := disk.Snapshots.Open(sink.ID()); err == nil || (disk.Err() != nil) != c.stops {
			t.Errorf("after the snapshot at entry %d, the disk has the error %v", c.index, disk.Err())
		}
	}
}

// halfFailing is a store whose snapshots fail at their last sync, when they are in place already.
type halfFailing struct{ raft.SnapshotStore }

type halfFailingSink struct{ raft.SnapshotSink }

func (h halfFailing) Create(v raft.SnapshotVersion, index, term uint64, c raft.Configuration, at uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := h.SnapshotStore.Create(v, index, term, c, at, t)
	return halfFailingSink{sink}, err
}

func (s halfFailingSink) Close() error { return errors.Join(s.SnapshotSink.Close(), syscall.EIO) }

func TestSnapshotThatFailsAndStaysStopsTheNodeUnlessItIsOfTheNodesOwnLog(t *testing.T) {
	disk := openDisk(t, t.TempDir(), Stores{Snapshots: halfFailing{raft.NewInmemSnapshotStore()}})
	defer func() { noError(t, disk.Close()) }()
	noError(t, disk.Log.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogNoop}))
	if err := begin(t, disk, 1).Close(); err == nil || disk.Err() != nil {
		t.Fatalf("its own snapshot ended with %v, and the disk says %v", err, disk.Err())
	}
	if err := begin(t, disk, 2).Close(); err == nil || !errors.Is(disk.Err(), syscall.EIO) {
		t.Fatalf("that of a Restore ended with %v, and the disk says %v", err, disk.Err())
	}
	if disk.Log.StoreLog(&raft.Log{Index: 2, Term: 1, Type: raft.LogNoop}) == nil {
		t.Error("the log took an entry at the snapshot's index")
	}
}
