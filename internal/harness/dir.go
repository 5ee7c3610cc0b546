package harness

import (
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wal"
)

// Change is a kind of operation that changes [Files].
type Change string

// The kinds of change.
const (
	Write  Change = "write"
	Sync   Change = "sync"
	Naming Change = "change of a name"
)

// Dir returns the files as a log uses them. during is called within each change, where it may
// take time, or return an error. A write that fails is made in part. After a sync that fails,
// what it was to store stays in the cache, and no later sync stores it.
func (f *Files) Dir(during func(Change) error) wal.Dir { return dir{f, during} }

type dir struct {
	*Files
	during func(Change) error
}

func (dir) Path(name string) string { return path.Join("wal", name) }

func (d dir) List() ([]string, error) { return slices.Collect(maps.Keys(d.Sizes())), nil }

func (d dir) Open(name string) (wal.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cached[name] == nil {
		return nil, &fs.PathError{Op: "open", Path: d.Path(name), Err: fs.ErrNotExist}
	}
	return file{d, d.cached[name]}, nil
}

func (d dir) Create(name string) (wal.File, error) {
	if f, err := d.Open(name); err == nil {
		return f, nil
	}
	if err := d.Rename("", name); err != nil {
		return nil, err
	}
	return d.Open(name)
}

func (d dir) Remove(name string) error { return d.Rename(name, "") }

func (d dir) Rename(from, to string) error {
	if err := d.during(Naming); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r := renaming{from, to, d.cached[from]}
	if from == "" {
		r.file = new(inode)
	} else if r.file == nil {
		return &fs.PathError{Op: "rename", Path: d.Path(from), Err: fs.ErrNotExist}
	}
	r.applyTo(d.cached)
	d.dirty = append(d.dirty, r)
	return nil
}

func (d dir) Sync() error {
	if err := d.during(Sync); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stored, d.dirty = maps.Clone(d.cached), nil
	return nil
}

type file struct {
	dir dir
	*inode
}

func (file) Close() error { return nil }

func (f file) Size() (int64, error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	return f.cached.size, nil
}

func (f file) ReadAt(p []byte, offset int64) (n int, _ error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	for there := p[:max(min(int64(len(p)), f.cached.size-offset), 0)]; n < len(there); {
		at := offset + int64(n)
		contents := f.cached.page(int(at / pageBytes))
		n += copy(there[n:], contents[at%pageBytes:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f file) WriteAt(p []byte, offset int64) (n int, _ error) {
	err := f.dir.during(Write)
	if err != nil {
		p = p[:len(p)/2]
	}
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	for n < len(p) {
		at := offset + int64(n)
		number := int(at / pageBytes)
		contents := f.cached.page(number)
		n += copy(contents[at%pageBytes:], p[n:])
		var written page
		if contents != [pageBytes]byte{} {
			kept := contents
			written = &kept
		}
		f.cached.set(number, written)
		f.dirty = append(f.dirty, version{number, written})
	}
	f.cached.size = max(f.cached.size, offset+int64(n))
	return n, err
}

// Sync stores only what had been written when it began.
func (f file) Sync() error {
	f.dir.mu.Lock()
	through, size := f.settled+len(f.dirty), f.cached.size
	f.dir.mu.Unlock()
	err := f.dir.during(Sync)
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	for ; f.settled < through; f.settled++ {
		if v := queue.Pop(&f.dirty); err == nil {
			f.stored.set(v.number, v.page)
		}
	}
	if err == nil {
		f.stored.size = max(f.stored.size, size)
	}
	return err
}
