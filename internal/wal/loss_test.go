package wal_test

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wal"
)

const firstSegment = "0000000000000001.wal"

// closedLog returns a log whose entries were each synced, and which was then closed.
func closedLog(t *testing.T, entries uint64, size int) wal.SystemDir {
	dir := wal.SystemDir(t.TempDir())
	log, err := wal.Create(dir)
	must(t, err)
	for index := range entries {
		must(t, cmp.Or(log.Append([]*raft.Log{{Index: index + 1, Term: 1, Data: bytes.Repeat([]byte("x"), size)}}), log.Sync()))
	}
	must(t, log.Close())
	return dir
}

func wantRefusedOrWhole(t *testing.T, dir wal.Dir, entries uint64) {
	t.Helper()
	log, torn, err := open(dir)
	if err != nil {
		return
	}
	if _, last := log.Bounds(); last != entries {
		t.Errorf("the log opens with %d of %d synced entries, and torn is %t", last, entries, torn)
	}
	must(t, log.Close())
}

// A disk loses whole sectors, and so the last records together with all that vouch for them.
func TestLostLastPageOfAClosedLogIsRefused(t *testing.T) {
	dir := closedLog(t, 50, 100)
	content, err := os.ReadFile(dir.Path(firstSegment))
	must(t, err)
	clear(content[4096:8192])
	must(t, os.WriteFile(dir.Path(firstSegment), content, 0o600))
	wantRefusedOrWhole(t, dir, 50)
}

func TestClosedSegmentThatHadGrownAndIsCutOffIsRefused(t *testing.T) {
	files := harness.NewFiles()
	// With no next segment to be had, the first one grows.
	log, err := wal.Create(scarce{files.Dir(sound), func(name string) bool { return strings.HasPrefix(name, "0000000000000002") }})
	must(t, err)
	for index := range uint64(10) {
		must(t, cmp.Or(log.Append([]*raft.Log{{Index: index + 1, Data: make([]byte, 50_000)}}), log.Sync()))
	}
	must(t, log.Close())

	dir := wal.SystemDir(t.TempDir())
	must(t, os.WriteFile(dir.Path(firstSegment), contentOf(t, files, firstSegment)[:128<<10], 0o600))
	must(t, os.WriteFile(dir.Path("voucher"), contentOf(t, files, "voucher"), 0o600))
	wantRefusedOrWhole(t, dir, 10)
}

// scarce is a directory in a process that is out of descriptors when it would write some files.
type scarce struct {
	wal.Dir
	fails func(name string) bool
}

func (d scarce) Create(name string) (wal.File, error) {
	if d.fails(name) {
		return nil, syscall.EMFILE
	}
	return d.Dir.Create(name)
}

func bytesOf(files *harness.Files) (total int64) {
	for _, size := range files.Sizes() {
		total += size
	}
	return total
}

func TestRestartsThatStoreNothingTakeNoMoreDisk(t *testing.T) {
	files, _ := small(t)
	before := bytesOf(files)
	for range 200 {
		log, _, err := open(files.Dir(sound))
		must(t, err)
		must(t, log.Close())
	}
	if after := bytesOf(files); after > before+1<<20 {
		t.Errorf("the log has grown from %d bytes to %d, in %d files", before, after, len(files.Sizes()))
	}
}

// churn writes so many megabytes, and then deletes all but the last entry.
func churn(t *testing.T, log *wal.Log, megabytes int) {
	data := make([]byte, 1<<20)
	_, last := log.Bounds()
	for range megabytes {
		last++
		must(t, cmp.Or(log.Append([]*raft.Log{{Index: last, Data: data}}), log.Sync()))
		synctest.Wait()
	}
	must(t, log.Delete(0, last-1))
	synctest.Wait()
}

func TestSparesStayBoundedThroughShortagesOfDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files, short := harness.NewFiles(), new(atomic.Bool)
		log, err := wal.Create(scarce{files.Dir(sound), func(string) bool { return short.Load() }})
		must(t, err)
		for range 4 {
			churn(t, log, 70)
			short.Store(true)
			churn(t, log, 5)
			time.Sleep(time.Minute)
			short.Store(false)
			time.Sleep(time.Minute)
		}
		must(t, log.Close())
		spares := 0
		for name := range files.Sizes() {
			if strings.HasSuffix(name, ".spare") {
				spares++
			}
		}
		if spares > 20 {
			t.Errorf("there are %d spares, and the log takes %d MiB for one entry", spares, bytesOf(files)>>20)
		}
	})
}

func TestSegmentThatIsGoneAlreadyKeepsNoOtherFromBeingGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := harness.NewFiles()
		log, err := wal.Create(files.Dir(sound))
		must(t, err)
		for index := range uint64(3) {
			must(t, log.Append([]*raft.Log{{Index: index + 1, Data: make([]byte, 50_000)}}))
			synctest.Wait()
		}
		must(t, files.Dir(sound).Remove(firstSegment))
		for range 30 {
			churn(t, log, 5)
			time.Sleep(time.Minute)
		}
		if err := log.Close(); err == nil && bytesOf(files) > 100<<20 {
			t.Errorf("with no error, the log takes %d MiB for one entry", bytesOf(files)>>20)
		}
	})
}
