// Package disk is a node's stores in memory, on which a node can crash between any two
// writes. A write to a store is atomic, and durable once it has returned. The log's
// segments are files, which lose what was not synced when the power fails.
//
// [Real] is for a node on real files, whose log alone has faults.
package disk

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"syscall"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/raftapi"
)

// Store names one of raft's three stores, or a service's database.
type Store string

// The stores.
const (
	Log       Store = "log"
	Stable    Store = "stable store"
	Snapshots Store = "snapshot store"
	Database  Store = "database"
)

// contents is what is stored. Entries, values and snapshots are never modified.
type contents struct {
	entries   []*raft.Log // by index; there may be gaps
	values    map[string][]byte
	snapshots []*snapshot // the newest first
	segments  *harness.Files
	state     []byte // of a service on disk, or nil
	rows      map[string][]byte
}

func (c *contents) clone() *contents {
	return &contents{slices.Clone(c.entries), maps.Clone(c.values), slices.Clone(c.snapshots), c.segments.Clone(), c.state, maps.Clone(c.rows)}
}

// Disk outlasts the lives of its node. It is safe for concurrent use.
type Disk struct {
	mu       sync.Mutex
	contents *contents
	trap     Trap
	last     raftapi.Position // of the log
	appended []total          // has every entry that the log has had, unless a conflict took it out
}

// total is the size of the log's entries up to an index.
type total struct {
	index uint64
	bytes int
}

// A Trap springs at one of a node's next writes.
type Trap struct {
	Store Store // whose writes count, or "" for all
	Write int   // the number of the one that is not made, from 1; 0 is no trap
	Harm  Harm
}

// Harm is what a trap does.
type Harm string

// The kinds of harm.
const (
	Crash      Harm = "crashes"
	PowerCut   Harm = "loses power"
	FailedSync Harm = "meets an I/O error" // the write may have been made
	FullDisk   Harm = "finds its disk full"
)

// Err is what a write returns with this harm, or nil if the node does not live to see it.
func (h Harm) Err() error {
	return map[Harm]error{FailedSync: syscall.EIO, FullDisk: syscall.ENOSPC}[h]
}

// New returns an empty disk.
func New() *Disk {
	return &Disk{contents: &contents{values: map[string][]byte{}, segments: harness.NewFiles(), rows: map[string][]byte{}}}
}

// Copy returns another disk with the same contents.
func (d *Disk) Copy() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Disk{contents: d.contents.clone()}
}

// CutPower loses any part of what was not synced. The node must be down.
func (d *Disk) CutPower() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cutPower()
}

func (d *Disk) cutPower() {
	d.contents.segments = d.contents.segments.AfterPowerCut(rand.New(rand.NewPCG(rand.Uint64(), 0)))
}

// Set replaces the disk's trap.
func (d *Disk) Set(trap Trap) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trap = trap
}

// springs counts a write, and reports whether that one is not to be made.
func (t *Trap) springs(store Store) bool {
	if t.Write == 0 || (t.Store != "" && t.Store != store) {
		return false
	}
	t.Write--
	return t.Write == 0
}

// Last is the end of the log, which may lie in a snapshot.
func (d *Disk) Last() (last raftapi.Position) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last = d.last
	if all := d.contents.snapshots; len(all) > 0 && all[0].meta.Index > last.Index {
		last = raftapi.Position{Term: all[0].meta.Term, Index: all[0].meta.Index}
	}
	return last
}

// BytesAfter is the size of the entries after an index, compacted or not, each counting
// for overhead more than its contents.
func (d *Disk) BytesAfter(index uint64, overhead int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := len(d.appended)
	if n == 0 {
		return 0
	}
	from := sort.Search(n, func(i int) bool { return d.appended[i].index > index })
	bytes := d.appended[n-1].bytes + (n-from)*overhead
	if from > 0 {
		bytes -= d.appended[from-1].bytes
	}
	return bytes
}

// count needs d.mu.
func (d *Disk) count(entry *raft.Log) {
	n := sort.Search(len(d.appended), func(i int) bool { return d.appended[i].index >= entry.Index })
	next := total{entry.Index, len(entry.Data) + len(entry.Extensions)}
	if n > 0 {
		next.bytes += d.appended[n-1].bytes
	}
	d.appended = append(d.appended[:n], next)
}
