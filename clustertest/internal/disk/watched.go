package disk

import (
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// Stores gives a node this mount's stores. With segments, its log may move to them.
func (m *Mount) Stores(segments bool) storage.Stores {
	stores := storage.Stores{Log: m, Stable: m, Snapshots: m, WrapLog: func(log raft.LogStore) raft.LogStore {
		w := watched{log, m}
		w.noteEnd()
		return w
	}}
	if segments {
		stores.Segments = read(m, func(c *contents) *harness.Files { return c.segments }).Dir(m.changeSegments)
	}
	return stores
}

func (m *Mount) changeSegments(change harness.Change) error {
	if change == harness.Sync {
		m.Delay(Log) // the rest only reaches the cache
	}
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	return m.spring(Log)
}

// watched is a node's whole log, wherever its entries lie. It keeps what the disk knows of it up to date.
type watched struct {
	raft.LogStore
	mount *Mount
}

func (w watched) note(f func(*Disk)) {
	w.mount.disk.mu.Lock()
	defer w.mount.disk.mu.Unlock()
	if w.mount.attached() {
		f(w.mount.disk)
	}
}

func (w watched) StoreLogs(entries []*raft.Log) error {
	if err := w.LogStore.StoreLogs(entries); err != nil {
		return err
	}
	w.note(func(d *Disk) {
		for _, entry := range entries {
			d.count(entry)
			d.last = raftapi.Position{Term: entry.Term, Index: entry.Index}
		}
	})
	return nil
}

func (w watched) DeleteRange(first, last uint64) error {
	defer w.noteEnd()
	return w.LogStore.DeleteRange(first, last)
}

func (w watched) noteEnd() {
	var end raft.Log
	if index, _ := w.LastIndex(); index > 0 {
		_ = w.GetLog(index, &end) // if it has just been deleted, that call will note the end
	}
	w.note(func(d *Disk) { d.last = raftapi.Position{Term: end.Term, Index: end.Index} })
}
