package harness

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

// pageBytes is the unit in which a system caches a file, and writes it back.
const pageBytes = 4096

// A page is never modified, so copies of a file share it. nil is one of zeros.
type page *[pageBytes]byte

// image is the contents of a file.
type image struct {
	pages []page
	size  int64
}

func (m image) clone() image { return image{slices.Clone(m.pages), m.size} }

func (m image) page(i int) (contents [pageBytes]byte) {
	if i < len(m.pages) && m.pages[i] != nil {
		return *m.pages[i]
	}
	return contents
}

func (m *image) set(i int, p page) {
	if i >= len(m.pages) {
		m.pages = append(m.pages, make([]page, i+1-len(m.pages))...)
	}
	m.pages[i] = p
}

// inode is a file, as the system's cache has it and as the disk has.
type inode struct {
	cached, stored image
	dirty          []version // the pages as each write has left them, oldest first
	settled        int       // counts the versions that have left dirty
}

type version struct {
	number int
	page   page
}

// Files is a directory in memory, which can lose what was not synced as a real one can. It is
// safe for concurrent use.
type Files struct {
	mu             sync.Mutex
	cached, stored map[string]*inode
	dirty          []renaming // since the last sync of the directory
}

// renaming is a change of names. With no from it makes a file, and with no to it removes one.
type renaming struct {
	from, to string
	file     *inode
}

func (r renaming) applyTo(names map[string]*inode) {
	if names[r.from] == r.file {
		delete(names, r.from)
	}
	if r.to != "" {
		names[r.to] = r.file
	}
}

// NewFiles returns an empty directory.
func NewFiles() *Files { return &Files{cached: map[string]*inode{}, stored: map[string]*inode{}} }

// Clone returns the files as a process that starts after a crash of this one finds them.
func (f *Files) Clone() *Files {
	f.mu.Lock()
	defer f.mu.Unlock()
	clones := map[*inode]*inode{}
	clone := func(n *inode) *inode {
		if clones[n] == nil {
			clones[n] = &inode{cached: n.cached.clone(), stored: n.stored.clone(), dirty: slices.Clone(n.dirty)}
		}
		return clones[n]
	}
	c := NewFiles()
	for name, n := range f.cached {
		c.cached[name] = clone(n)
	}
	for name, n := range f.stored {
		c.stored[name] = clone(n)
	}
	for _, r := range f.dirty {
		c.dirty = append(c.dirty, renaming{r.from, r.to, clone(r.file)})
	}
	return c
}

// AfterPowerCut returns the files as they may be found after one. Of what was not synced, it
// keeps any part: of the changes of names, and of each write down to single bytes.
func (f *Files) AfterPowerCut(rng *rand.Rand) *Files {
	f.mu.Lock()
	defer f.mu.Unlock()
	kept := []float64{0, 0, 0.3, 0.7, 0.95, 1}[rng.IntN(6)]
	names := maps.Clone(f.stored)
	for _, r := range f.dirty {
		if rng.Float64() < kept {
			r.applyTo(names)
		}
	}
	after := NewFiles()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		left := names[name].afterPowerCut(rng, kept)
		n := &inode{cached: left, stored: left.clone()}
		after.cached[name], after.stored[name] = n, n
	}
	return after
}

func (n *inode) afterPowerCut(rng *rand.Rand, kept float64) image {
	left, piece := n.stored.clone(), []int{13, 512, pageBytes}[rng.IntN(3)]
	if rng.Float64() < kept {
		left.size = n.cached.size
	}
	for _, v := range n.dirty {
		before, written := left.page(v.number), image{pages: []page{v.page}}.page(0)
		for at := 0; at < pageBytes; at += piece {
			if rng.Float64() < kept {
				copy(before[at:], written[at:min(at+piece, pageBytes)])
			}
		}
		left.set(v.number, &before)
	}
	// Nothing of a file is left beyond its end.
	if last := int(left.size / pageBytes); last < len(left.pages) {
		end := left.page(last)
		clear(end[left.size%pageBytes:])
		left.pages = append(left.pages[:last], &end)
	}
	return left
}

// Sizes returns the size of each file.
func (f *Files) Sizes() map[string]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	sizes := map[string]int64{}
	for name, n := range f.cached {
		sizes[name] = n.cached.size
	}
	return sizes
}

// Flip inverts the bits of one byte that mask has, on the disk and in the cache.
func (f *Files) Flip(name string, offset int64, mask byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.cached[name]
	for _, m := range []*image{&n.cached, &n.stored} {
		contents := m.page(int(offset / pageBytes))
		contents[offset%pageBytes] ^= mask
		m.set(int(offset/pageBytes), &contents)
	}
}
