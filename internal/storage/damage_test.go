package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/storage"
)

// scarred is a machine that keeps its snapshots too.
type scarred struct {
	*machine
	t         *testing.T
	snapshots raft.SnapshotStore
}

func newScarred(t *testing.T) (scarred, *storage.Disk) {
	m := scarred{newMachine(), t, raft.NewInmemSnapshotStore()}
	disk, err := m.start()
	must(t, err)
	_, err = disk.Identify("a")
	must(t, err)
	return m, disk
}

func (m scarred) start() (*storage.Disk, error) {
	return storage.Open(m.t.TempDir(), storage.Stores{Log: m, Stable: m, Snapshots: m.snapshots, Segments: m.files.Dir(m.during)}, hclog.NewNullLogger())
}

// blank is a service with no state.
type blank struct{ fsm.Service }

func (blank) Snapshot() (io.WriterTo, error) { return new(bytes.Buffer), nil }

func label(index uint64) []byte { return fmt.Appendf(nil, "<entry %d>", index) }

// write stores entries in batches of so many.
func (m scarred) write(disk *storage.Disk, first, last, batch uint64, size int) {
	var entries []*raft.Log
	for index := first; index <= last; index++ {
		entries = append(entries, &raft.Log{Index: index, Term: 1, Type: raft.LogNoop, Data: append(label(index), make([]byte, size)...)})
		if uint64(len(entries)) == batch || index == last {
			must(m.t, disk.Log.StoreLogs(entries))
			entries = nil
			synctest.Wait()
		}
	}
}

func (m scarred) snapshot(disk *storage.Disk, index uint64) {
	sink, err := disk.Snapshots.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 1, nil)
	must(m.t, err)
	state, err := fsm.New(blank{}, nil).Snapshot()
	must(m.t, err)
	defer state.Release()
	must(m.t, errors.Join(state.Persist(sink), sink.Close()))
}

func (m scarred) content(name string) []byte {
	file, err := m.files.Dir(m.during).Open(name)
	must(m.t, err)
	content := make([]byte, m.files.Sizes()[name])
	_, err = file.ReadAt(content, 0)
	must(m.t, err)
	return content
}

// spoil flips a bit of an entry, and returns the name of its file.
func (m scarred) spoil(index uint64) string {
	for name := range m.files.Sizes() {
		if at := bytes.Index(m.content(name), label(index)); at >= 0 {
			m.files.Flip(name, int64(at), 1)
			return name
		}
	}
	m.t.Fatalf("entry %d is in no file", index)
	return ""
}

// spoilVoucher flips a bit of the copy with the higher serial number.
func (m scarred) spoilVoucher() {
	content, newer := m.content("voucher"), int64(0)
	if bytes.Compare(content[8:16], content[4096+8:4096+16]) < 0 {
		newer = 4096
	}
	m.files.Flip("voucher", newer, 1)
}

func (m scarred) wantStart(last uint64) {
	m.t.Helper()
	disk, err := m.start()
	must(m.t, err)
	if got, _ := disk.Log.LastIndex(); got != last {
		m.t.Errorf("the log ends at entry %d; want %d", got, last)
	}
	must(m.t, disk.Close())
}

// No record of a batch vouches for another, so only the voucher speaks for the last batch.
func TestDamageUnderTheSnapshotIsDroppedFromTheLastBatchToo(t *testing.T) {
	for _, batch := range []uint64{1, 64} {
		t.Run(fmt.Sprint("batches of ", batch), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, disk := newScarred(t)
				must(t, disk.MoveLog())
				m.write(disk, 1, 64, batch, 10)
				m.snapshot(disk, 40)
				must(t, disk.Close())
				m.spoil(3)
				m.wantStart(64)
			})
		})
	}
}

func TestDamageToADeletedEntryOfALogThatTheSnapshotHasEmptiedIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, disk := newScarred(t)
		must(t, disk.MoveLog())
		m.write(disk, 1, 10, 1, 10)
		m.snapshot(disk, 100) // as a leader sends it
		must(t, disk.Close())
		m.wantStart(0)
		m.spoil(3)
		m.wantStart(0)
	})
}

func TestRefusalNamesTheDamageThatTheSnapshotDoesNotReplace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, disk := newScarred(t)
		must(t, disk.MoveLog())
		m.write(disk, 1, 30, 1, 10_000)
		m.snapshot(disk, 10)
		must(t, disk.Close())
		m.spoil(2)
		vital := m.spoil(25)
		if _, err := m.start(); err == nil || !strings.Contains(err.Error(), vital) {
			t.Errorf("entry 25 is damaged in %s, and the error is %v", vital, err)
		}
	})
}

func TestOneDamagedCopyOfTheVoucherAfterACompactionIsSurvived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, disk := newScarred(t)
		must(t, disk.MoveLog())
		m.write(disk, 1, 30, 1, 10_000)
		m.snapshot(disk, 100)
		time.Sleep(time.Second)
		must(t, disk.Close())
		m.spoilVoucher()
		m.wantStart(0)
	})
}

func TestClosedLogWithOneDamagedCopyOfItsVoucherLosesNoEntryInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, disk := newScarred(t)
		must(t, disk.MoveLog())
		m.write(disk, 1, 64, 64, 10)
		time.Sleep(time.Hour)
		must(t, disk.Close())
		m.spoilVoucher()
		m.spoil(3)
		if disk, err := m.start(); err == nil {
			last, _ := disk.Log.LastIndex()
			t.Errorf("the log opens with %d of 64 synced entries", last)
			must(t, disk.Close())
		}
	})
}

func TestLogThatHasFailedInTheBackgroundStopsTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, segments := newMachine().moved(t)
		defer func() { _ = disk.Close() }()
		must(t, store(disk, 30, 10_000))
		segments.open.Store(uintptr(syscall.EIO)) // when a segment is to be given back
		must(t, disk.Log.DeleteRange(1, 25))
		time.Sleep(time.Hour)
		if failed := disk.Unsynced().Await(context.Background()); failed != nil && disk.Err() == nil {
			t.Errorf("for an hour the log has answered %q, and the disk has no error", failed)
		}
	})
}
