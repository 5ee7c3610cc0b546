package wal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Dir is the directory of a log. All access to files goes through it, so that tests can lose
// what was not synced. It must be safe for concurrent use, and so must its files.
type Dir interface {
	List() ([]string, error)
	// Open opens a file for reading. Create opens it for writing too, and makes it first if need be.
	Open(name string) (File, error)
	Create(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	// Sync makes the changes of names so far outlast a power cut.
	Sync() error
	// Path names a file to an operator.
	Path(name string) string
}

// File is one file of a [Dir].
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Sync makes the writes that have returned outlast a power cut.
	Sync() error
}

// IsShortage reports whether err is for want of file descriptors. That passes, and nothing has been changed.
func IsShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// SystemDir is a directory of the operating system's.
type SystemDir string

func (d SystemDir) Path(name string) string { return filepath.Join(string(d), name) }

func (d SystemDir) List() (names []string, _ error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (d SystemDir) Open(name string) (File, error) { return d.open(name, os.O_RDONLY) }

func (d SystemDir) Create(name string) (File, error) { return d.open(name, os.O_RDWR|os.O_CREATE) }

func (d SystemDir) open(name string, flag int) (File, error) {
	file, err := os.OpenFile(d.Path(name), flag, 0o600)
	if err != nil {
		return nil, err
	}
	return systemFile{file}, nil
}

func (d SystemDir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }
func (d SystemDir) Remove(name string) error     { return os.Remove(d.Path(name)) }

// Sync does what the system has a way to do.
func (d SystemDir) Sync() error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, dir.Close())
}

type systemFile struct{ *os.File }

func (f systemFile) Size() (int64, error) {
	stat, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return stat.Size(), nil
}
