package storage_test

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wal"
)

// faulty is a directory in which some calls fail, as the system's do and those of harness.Files cannot.
type faulty struct {
	wal.Dir
	open, create, sync atomic.Uintptr // each is a syscall.Errno, or 0
}

func failure(op string, errno *atomic.Uintptr) error {
	if errno.Load() == 0 {
		return nil
	}
	return &fs.PathError{Op: op, Path: "log", Err: syscall.Errno(errno.Load())}
}

func (d *faulty) Open(name string) (wal.File, error) {
	if err := failure("open", &d.open); err != nil {
		return nil, err
	}
	return d.Dir.Open(name)
}

func (d *faulty) Create(name string) (wal.File, error) {
	if err := failure("open", &d.create); err != nil {
		return nil, err
	}
	return d.Dir.Create(name)
}

func (d *faulty) Sync() error { return cmp.Or(failure("sync", &d.sync), d.Dir.Sync()) }

func (m *machine) openOn(t *testing.T, segments wal.Dir) (*storage.Disk, error) {
	return storage.Open(t.TempDir(), storage.Stores{Log: m, Stable: m, Snapshots: raft.NewInmemSnapshotStore(), Segments: segments}, hclog.NewNullLogger())
}

// moved returns a disk as a running node has it, with its log in segments.
func (m *machine) moved(t *testing.T) (*storage.Disk, *faulty) {
	segments := &faulty{Dir: m.files.Dir(func(c harness.Change) error { return m.during(c) })}
	disk, err := m.openOn(t, segments)
	must(t, err)
	_, err = disk.Identify("a")
	must(t, cmp.Or(err, disk.MoveLog()))
	disk.OnFailure(func() {})
	return disk, segments
}

func store(disk *storage.Disk, entries uint64, size int) error {
	for index := range entries {
		if err := disk.Log.StoreLog(&raft.Log{Index: index + 1, Term: 1, Data: make([]byte, size)}); err != nil {
			return err
		}
		synctest.Wait()
	}
	return nil
}

func TestMomentWithoutDescriptorsDoesNotStopANodeThatReadsItsLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, segments := newMachine().moved(t)
		defer func() { _ = disk.Close() }()
		must(t, store(disk, 100, 10))
		segments.open.Store(uintptr(syscall.EMFILE))
		time.AfterFunc(10*time.Millisecond, func() { segments.open.Store(0) })
		_ = disk.Log.GetLog(1, new(raft.Log)) // for a follower that is behind
		time.Sleep(time.Second)
		must(t, disk.Err())
	})
}

func TestFailedSyncOfTheLogsDirectoryIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, segments := newMachine().moved(t)
		defer func() { _ = disk.Close() }()
		synctest.Wait()
		segments.sync.Store(uintptr(syscall.EIO))
		_ = store(disk, 100, 10_000)
		time.Sleep(time.Hour)
		if err := disk.Err(); !errors.Is(err, syscall.EIO) {
			t.Errorf("after an hour of failed syncs, the disk's error is %v", err)
		}
	})
}

func TestSyncThatFirstFailsInCloseIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, broken := newMachine(), new(atomic.Bool)
		m.during = func(c harness.Change) error {
			if c == harness.Sync && broken.Load() {
				return syscall.EIO
			}
			return nil
		}
		disk, _ := m.moved(t)
		synctest.Wait()
		must(t, cmp.Or(store(disk, 1, 10), disk.Err()))
		broken.Store(true)
		if err := disk.Close(); !errors.Is(err, syscall.EIO) {
			t.Errorf("Close returns %v", err)
		}
	})
}

func TestDiskWithNoRoomForAnotherFileIsNotCalledUnreadable(t *testing.T) {
	m := newMachine()
	disk, segments := m.moved(t)
	must(t, disk.Close())
	segments.create.Store(uintptr(syscall.ENOSPC))
	if _, err := m.openOn(t, segments); err == nil || !strings.Contains(err.Error(), "free some space") {
		t.Errorf("the error is %v", err)
	}
}
