package backup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
)

var errNotEmpty = errors.New("it is not empty, and a restore overwrites nothing; move it aside, or name another")

// Restore puts a backup into an empty directory. confirm sees it once all of it
// has been checked. If either fails, the directory is left as it was.
func Restore(t Target, r io.Reader, confirm func(Summary) error) (err error) {
	source := bufio.NewReader(r)
	h, err := readHeader(source)
	if err != nil {
		return err
	}
	if segments, _ := os.ReadDir(filepath.Join(t.Dir, storage.LogDir)); len(segments) > 0 { // opening reports any error
		return fmt.Errorf("data directory %q: %w", t.Dir, errNotEmpty)
	}
	created := slices.DeleteFunc(
		[]string{filepath.Join(t.Dir, storage.MarkFile), filepath.Join(t.Dir, storage.SnapshotDir), filepath.Join(t.Dir, storage.BoltFile)},
		func(path string) bool { return !missing(path) })
	newDir := missing(t.Dir)
	defer func() {
		if err == nil {
			return
		}
		for _, path := range created {
			err = errors.Join(err, os.RemoveAll(path))
		}
		if newDir {
			_ = os.Remove(t.Dir) // unless the user's stores have put something there
		}
	}()
	disk, err := t.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	if err := checkEmpty(disk); err != nil {
		return disk.Blame(err)
	}
	identity, err := t.descendant(h.Cluster, h.Ancestors)
	if err != nil {
		return err
	}

	sink, err := disk.Snapshots.Create(raft.SnapshotVersionMax, h.Index, h.Term, t.alone(), h.Index, addresses{})
	if err != nil {
		return disk.Blame(err)
	}
	summary, err := h.readSnapshot(source, sink)
	if err == nil {
		err = confirm(summary)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	// The identity goes last: a node refuses to start on a snapshot without one.
	if err := sink.Close(); err != nil {
		return disk.Blame(err)
	}
	_ = disk.Stable.SetUint64([]byte(storage.TermKey), h.Term) // disk.Err reports a failure
	_ = disk.SaveIdentity(identity)
	return disk.Err()
}

func checkEmpty(disk *storage.Disk) error {
	identity, err := disk.LoadIdentity()
	if err != nil {
		return err
	}
	empty, err := disk.IsEmpty()
	if err == nil && (!empty || identity != nil) {
		err = errNotEmpty
	}
	return err
}

// addresses is as much of a transport as a snapshot store uses.
type addresses struct{ raft.Transport }

func (addresses) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }
