package disk

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/raft"
)

// errNotFound has the text by which raft knows a missing key.
var errNotFound = errors.New("not found")

// Options say how a mounted disk behaves.
type Options struct {
	// Monotonic makes the log refuse gaps, as a raft.MonotonicLogStore may.
	Monotonic bool
	// Delay is called before each write.
	Delay func(Store)
	// Sprung is called when the trap springs. If that ends the node, the mount is detached already.
	Sprung func(Harm, Store)
}

// Mount is a disk as one life of a node sees it: a raft.LogStore, a raft.StableStore
// and a raft.SnapshotStore. It is safe for concurrent use.
type Mount struct {
	Options
	disk     *Disk
	contents *contents // guarded by disk.mu
	handles  atomic.Int64
}

// Mount returns the disk's stores. Detach any earlier mount first.
func (d *Disk) Mount(o Options) *Mount {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Mount{Options: o, disk: d, contents: d.contents}
}

// Detach leaves the disk as it is now. Later writes succeed, and only this mount sees them:
// the goroutines of a node that has crashed take a while to end, and raft would panic at an error.
func (m *Mount) Detach() {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	m.detach()
}

func (m *Mount) attached() bool { return m.contents == m.disk.contents }

func (m *Mount) detach() {
	if m.attached() {
		m.disk.contents = m.contents.clone() // the mount keeps its own, since files of those are open
	}
}

func (m *Mount) write(store Store, change func(*contents) error) error {
	m.Delay(store)
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	err := m.spring(store)
	if err == nil || (errors.Is(err, syscall.EIO) && rand.IntN(2) == 0) {
		return errors.Join(err, change(m.contents))
	}
	return err
}

// spring counts a write, and returns its error. It needs disk.mu, so that after a crash
// no other write returns to a node that can still speak.
func (m *Mount) spring(store Store) error {
	if !m.attached() || !m.disk.trap.springs(store) {
		return nil
	}
	harm := m.disk.trap.Harm
	if harm.Err() == nil {
		m.detach()
	}
	if harm == PowerCut {
		m.disk.cutPower()
	}
	m.Sprung(harm, store)
	return harm.Err()
}

func read[T any](m *Mount, look func(*contents) T) T {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	return look(m.contents)
}

// find returns where the entry with that index is, or would be.
func (c *contents) find(index uint64) (int, bool) {
	return slices.BinarySearchFunc(c.entries, index, func(l *raft.Log, index uint64) int { return cmp.Compare(l.Index, index) })
}

// IsMonotonic is raft.MonotonicLogStore's.
func (m *Mount) IsMonotonic() bool { return m.Monotonic }

// FirstIndex is raft.LogStore's.
func (m *Mount) FirstIndex() (uint64, error) {
	return read(m, func(c *contents) uint64 {
		if len(c.entries) == 0 {
			return 0
		}
		return c.entries[0].Index
	}), nil
}

// LastIndex is raft.LogStore's.
func (m *Mount) LastIndex() (uint64, error) { return read(m, (*contents).lastIndex), nil }

func (c *contents) lastIndex() uint64 {
	if len(c.entries) == 0 {
		return 0
	}
	return c.entries[len(c.entries)-1].Index
}

// GetLog is raft.LogStore's.
func (m *Mount) GetLog(index uint64, into *raft.Log) error {
	return read(m, func(c *contents) error {
		i, found := c.find(index)
		if !found {
			return raft.ErrLogNotFound
		}
		*into = *c.entries[i]
		return nil
	})
}

// StoreLog is raft.LogStore's.
func (m *Mount) StoreLog(entry *raft.Log) error { return m.StoreLogs([]*raft.Log{entry}) }

// StoreLogs is raft.LogStore's.
func (m *Mount) StoreLogs(entries []*raft.Log) error {
	return m.write(Log, func(c *contents) error {
		if last := c.lastIndex(); m.Monotonic && last != 0 && len(entries) > 0 && entries[0].Index != last+1 {
			return fmt.Errorf("the log takes no gaps, and entry %d cannot follow entry %d", entries[0].Index, last)
		}
		for _, entry := range entries {
			own := *entry
			if i, found := c.find(own.Index); found {
				c.entries[i] = &own
			} else {
				c.entries = slices.Insert(c.entries, i, &own)
			}
		}
		return nil
	})
}

// DeleteRange is raft.LogStore's.
func (m *Mount) DeleteRange(first, last uint64) error {
	return m.write(Log, func(c *contents) error {
		c.entries = slices.DeleteFunc(c.entries, func(l *raft.Log) bool { return first <= l.Index && l.Index <= last })
		return nil
	})
}

// Set is raft.StableStore's.
func (m *Mount) Set(key, value []byte) error {
	return m.write(Stable, func(c *contents) error {
		c.values[string(key)] = slices.Clone(value)
		return nil
	})
}

// Get is raft.StableStore's.
func (m *Mount) Get(key []byte) ([]byte, error) {
	if value := read(m, func(c *contents) []byte { return c.values[string(key)] }); value != nil {
		return slices.Clone(value), nil
	}
	return nil, errNotFound
}

// SetUint64 is raft.StableStore's.
func (m *Mount) SetUint64(key []byte, value uint64) error {
	return m.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 is raft.StableStore's.
func (m *Mount) GetUint64(key []byte) (uint64, error) {
	value, err := m.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}
