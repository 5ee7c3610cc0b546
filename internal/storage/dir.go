package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/raftonce/raftonce/internal/wal"
)

// MarkFile says that the directory has had a BoltFile. Without it, a node whose
// BoltFile is lost before its first snapshot would take itself for a new one.
const MarkFile = "raftonce.txt"

const markText = "This is the data directory of a raftonce node. Move or delete it only as a whole.\n"

// checkNotLost refuses a BoltFile that is gone or empty, unless it never held anything.
func checkNotLost(dir string) error {
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	switch file, err := os.Stat(filepath.Join(dir, BoltFile)); {
	case errors.Is(err, fs.ErrNotExist) && exists(MarkFile):
		return fmt.Errorf("%s is gone; %s", BoltFile, WayOut)
	// The first release left no mark, but made SnapshotDir once its BoltFile was whole.
	case err == nil && file.Size() == 0 && (exists(MarkFile) || exists(SnapshotDir)):
		return fmt.Errorf("%s is corrupt (it is empty); %s", BoltFile, WayOut)
	}
	return nil
}

// mark must follow the sync of BoltFile's name, or a power cut could leave the mark alone.
func mark(dir string) error {
	path := filepath.Join(dir, MarkFile)
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	if err := os.WriteFile(path, []byte(markText), 0o600); err != nil {
		return cannotWrite(err)
	}
	return syncDir(dir)
}

// SyncPath makes the names in dir, and those that lead to it, outlast a power cut. It
// cannot know which are new: an earlier start may have made them, and then crashed.
func SyncPath(dir string) error {
	path, err := filepath.Abs(dir)
	if err == nil {
		err = syncDir(path)
	}
	for err == nil && filepath.Dir(path) != path {
		path = filepath.Dir(path)
		// We have made no name in a directory that we may not open, or that is read-only.
		if err = syncDir(path); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
			err = nil
		}
	}
	return err
}

// syncDir is a variable so that tests can see what is synced.
var syncDir = syncSystemDir

func syncSystemDir(path string) error { return wal.SystemDir(path).Sync() }
