package disk

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/raftonce/raftonce/internal/wal"
)

// sectorBytes is the unit in which a real disk tears a write.
const sectorBytes = 512

// Real is a log's directory on a real disk, for one life of its node. It remembers what each
// write has replaced until that is synced, so that a power cut can be staged. It is safe for concurrent use.
type Real struct {
	wal.Dir

	mu       sync.Mutex // held during a change, so that none follows Fail
	failure  error
	unsynced []*overwrite // oldest first
}

// overwrite is what a write has replaced. A log renames no file that has one.
type overwrite struct {
	name   string
	offset int64
	old    []byte
}

// Fail makes every later change fail with err, and every sync that is under way.
func (r *Real) Fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

// Failed reports whether Fail has been called.
func (r *Real) Failed() bool { return r.change(func() error { return nil }) != nil }

func (r *Real) change(f func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure != nil {
		return r.failure
	}
	return f()
}

// Lose undoes any part of the writes that were not synced. The node must be down.
func (r *Real) Lose() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lost := []float64{1, 0.5, 0.1}[rand.IntN(3)]
	for _, w := range slices.Backward(r.unsynced) {
		err = errors.Join(err, r.undo(w, lost))
	}
	r.unsynced = nil
	return err
}

func (r *Real) undo(w *overwrite, lost float64) error {
	file, err := r.Dir.Create(w.name)
	if err != nil {
		return err
	}
	for offset, rest := w.offset, w.old; len(rest) > 0 && err == nil; {
		n := min(sectorBytes-offset%sectorBytes, int64(len(rest)))
		if rand.Float64() < lost {
			_, err = file.WriteAt(rest[:n], offset)
		}
		offset, rest = offset+n, rest[n:]
	}
	return errors.Join(err, file.Close())
}

// Rename is wal.Dir's.
func (r *Real) Rename(from, to string) error {
	return r.change(func() error { return r.Dir.Rename(from, to) })
}

// Remove is wal.Dir's.
func (r *Real) Remove(name string) error { return r.change(func() error { return r.Dir.Remove(name) }) }

// Create is wal.Dir's.
func (r *Real) Create(name string) (wal.File, error) {
	file, err := r.Dir.Create(name)
	if err != nil {
		return nil, err
	}
	return realFile{file, r, name}, nil
}

type realFile struct {
	wal.File
	dir  *Real
	name string
}

func (f realFile) WriteAt(p []byte, offset int64) (n int, _ error) {
	err := f.dir.change(func() (err error) {
		old := make([]byte, len(p))
		if _, err := f.ReadAt(old, offset); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		f.dir.unsynced = append(f.dir.unsynced, &overwrite{f.name, offset, old})
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	return n, err
}

// Sync stores only what had been written when it began.
func (f realFile) Sync() error {
	f.dir.mu.Lock()
	before := slices.Clone(f.dir.unsynced)
	f.dir.mu.Unlock()
	if err := f.File.Sync(); err != nil {
		return err
	}
	return f.dir.change(func() error {
		f.dir.unsynced = slices.DeleteFunc(f.dir.unsynced, func(w *overwrite) bool { return w.name == f.name && slices.Contains(before, w) })
		return nil
	})
}
