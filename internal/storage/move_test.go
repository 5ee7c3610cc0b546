package storage_test

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine is what a node stores on. during is called within each change of its segments or its stable store.
type machine struct {
	*raft.InmemStore
	files  *harness.Files
	during func(harness.Change) error
}

func newMachine() *machine {
	return &machine{raft.NewInmemStore(), harness.NewFiles(), func(harness.Change) error { return nil }}
}

func (m *machine) Set(key, value []byte) error {
	if err := m.during(harness.Write); err != nil {
		return err
	}
	return m.InmemStore.Set(key, value)
}

func (m *machine) open(t *testing.T) *storage.Disk {
	t.Helper()
	segments := m.files.Dir(func(c harness.Change) error { return m.during(c) })
	disk, err := storage.Open(t.TempDir(), storage.Stores{Log: m, Stable: m, Snapshots: raft.NewInmemSnapshotStore(), Segments: segments}, hclog.NewNullLogger())
	must(t, err)
	_, err = disk.Identify("a")
	must(t, err)
	return disk
}

func entry(index uint64, kind raft.LogType) *raft.Log {
	return &raft.Log{Index: index, Term: 1, Type: kind}
}

func wantLog(t *testing.T, disk *storage.Disk, last uint64) {
	t.Helper()
	if got, err := disk.Log.LastIndex(); err != nil || got != last {
		t.Fatalf("the log ends at entry %d, with the error %v; want %d", got, err, last)
	}
	for index := range last {
		must(t, disk.Log.GetLog(index+1, new(raft.Log)))
	}
}

func TestMoveThatIsCutShortAtAnyStepLosesNothingAndCanBeMadeAgain(t *testing.T) {
	for steps, moved := int64(0), false; !moved; steps++ {
		synctest.Test(t, func(t *testing.T) {
			m := newMachine()
			disk := m.open(t)
			must(t, disk.Log.StoreLog(entry(1, raft.LogNoop)))
			var made atomic.Int64
			m.during = func(harness.Change) error {
				if made.Add(1) > steps {
					return syscall.EIO
				}
				return nil
			}
			moved = disk.MoveLog() == nil
			_ = disk.Close()

			after := newMachine()
			after.InmemStore, after.files = m.InmemStore, m.files.AfterPowerCut(rand.New(rand.NewPCG(uint64(steps), 0)))
			disk = after.open(t)
			wantLog(t, disk, 1)
			if identity, _ := disk.LoadIdentity(); (identity.Format > wire.Layout) != moved {
				t.Errorf("after %d steps the identity has format %d, and moved is %t", steps, identity.Format, moved)
			}
			must(t, cmp.Or(disk.MoveLog(), disk.Log.StoreLog(entry(2, raft.LogNoop)), disk.Close()))
			disk = after.open(t)
			wantLog(t, disk, 2)

			// A conflict reaches back into the old store.
			must(t, cmp.Or(disk.Log.DeleteRange(1, 2), disk.Log.StoreLog(entry(1, raft.LogNoop))))
			wantLog(t, disk, 1)
			must(t, disk.Close())
		})
	}
}

func TestLeadersEntryReturnsBeforeItsSyncAndAllElseWaitsForIt(t *testing.T) {
	for what, waits := range map[string]func(*storage.Disk) error{
		"a follower's success": func(d *storage.Disk) error { return d.Unsynced().Await(context.Background()) },
		"a term":               func(d *storage.Disk) error { return d.Stable.SetUint64([]byte(storage.TermKey), 2) },
		"a deletion":           func(d *storage.Disk) error { return d.Log.DeleteRange(1, 1) },
		"a configuration":      func(d *storage.Disk) error { return d.Log.StoreLog(entry(3, raft.LogConfiguration)) },
	} {
		for _, outcome := range []error{nil, syscall.EIO} {
			synctest.Test(t, func(t *testing.T) {
				m, hung, ended := newMachine(), new(atomic.Bool), make(chan struct{})
				m.during = func(c harness.Change) error {
					if c != harness.Sync || !hung.Load() {
						return nil
					}
					<-ended
					return outcome
				}
				disk := m.open(t)
				defer func() { _ = disk.Close() }()
				must(t, cmp.Or(disk.Log.StoreLog(entry(1, raft.LogNoop)), disk.MoveLog()))
				disk.Overlap(func() bool { return true })
				synctest.Wait()
				hung.Store(true)
				must(t, disk.Log.StoreLog(entry(2, raft.LogNoop)))

				returned := make(chan error, 1)
				go func() { returned <- errors.Join(waits(disk), disk.Err()) }()
				if synctest.Wait(); len(returned) > 0 {
					t.Errorf("%s has not waited for the sync", what)
				}
				close(ended)
				if err := <-returned; !errors.Is(err, outcome) {
					t.Errorf("%s has the error %v; want %v", what, err, outcome)
				}
			})
		}
	}
}
