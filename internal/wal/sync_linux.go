package wal

import (
	"errors"
	"io/fs"
	"syscall"
)

// Sync leaves the file's times out, which would cost a commit of the file system's journal.
func (f systemFile) Sync() error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			if err != nil {
				return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
			}
			return nil
		}
	}
}
