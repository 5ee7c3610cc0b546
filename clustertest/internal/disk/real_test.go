package disk

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/raftonce/raftonce/internal/wal"
)

func TestRealFilesLoseOnlyWhatWasNotSynced(t *testing.T) {
	dir := &Real{Dir: wal.SystemDir(t.TempDir())}
	synced, unsynced := bytes.Repeat([]byte("s"), 700), bytes.Repeat([]byte("u"), 1000*sectorBytes)
	file, err := dir.Create("file")
	if err != nil {
		t.Fatal(err)
	}
	_, first := file.WriteAt(synced, 0)
	sync := file.Sync()
	_, second := file.WriteAt(unsynced, int64(len(synced)))
	dir.Fail(syscall.EIO)
	if err := file.Sync(); !errors.Is(err, syscall.EIO) {
		t.Errorf("a sync after the failure gave %v", err)
	}
	if err := errors.Join(first, sync, second, file.Close(), dir.Lose()); err != nil {
		t.Fatal(err)
	}
	left, err := os.ReadFile(dir.Path("file"))
	if err != nil || !bytes.HasPrefix(left, synced) || bytes.HasSuffix(left, unsynced) {
		t.Fatalf("%d synced bytes and %d others are left: %v", bytes.Count(left, []byte("s")), bytes.Count(left, []byte("u")), err)
	}
}
