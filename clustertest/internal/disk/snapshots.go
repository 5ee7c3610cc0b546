package disk

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// keptSnapshots is as many as a node keeps in files.
const keptSnapshots = 2

type snapshot struct {
	meta    raft.SnapshotMeta
	content []byte
}

func (s *snapshot) describe() *raft.SnapshotMeta {
	meta := s.meta
	return &meta
}

// Handles counts the snapshots that are open, for writing or reading. Each would be a file.
func (m *Mount) Handles() int { return int(m.handles.Load()) }

func (m *Mount) newHandle() (release func()) {
	m.handles.Add(1)
	return sync.OnceFunc(func() { m.handles.Add(-1) })
}

// Create is raft.SnapshotStore's. Closing the sink is the one write.
func (m *Mount) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &sink{mount: m, release: m.newHandle(), meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprintf("%d-%d-%d", term, index, rand.Uint32()), Index: index, Term: term,
		Configuration: members.Clone(), ConfigurationIndex: membersIndex,
	}}, nil
}

// List is raft.SnapshotStore's.
func (m *Mount) List() ([]*raft.SnapshotMeta, error) {
	return read(m, func(c *contents) (all []*raft.SnapshotMeta) {
		for _, s := range c.snapshots {
			all = append(all, s.describe())
		}
		return all
	}), nil
}

// Open is raft.SnapshotStore's.
func (m *Mount) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	for _, s := range read(m, func(c *contents) []*snapshot { return slices.Clone(c.snapshots) }) {
		if s.meta.ID == id {
			return s.describe(), source{bytes.NewReader(s.content), m.newHandle()}, nil
		}
	}
	return nil, nil, fmt.Errorf("there is no snapshot %q", id)
}

type source struct {
	io.Reader
	release func()
}

func (s source) Close() error {
	s.release()
	return nil
}

type sink struct {
	bytes.Buffer
	mount   *Mount
	meta    raft.SnapshotMeta
	release func()
	over    bool
}

func (s *sink) ID() string { return s.meta.ID }

func (s *sink) Cancel() error {
	s.over = true
	s.release()
	return nil
}

func (s *sink) Close() error {
	if s.over {
		return nil
	}
	defer func() { _ = s.Cancel() }()
	s.meta.Size = int64(s.Len())
	return s.mount.write(Snapshots, func(c *contents) error {
		c.snapshots = slices.Insert(c.snapshots, 0, &snapshot{s.meta, s.Bytes()})
		// This is the order of raft's own store.
		slices.SortStableFunc(c.snapshots, func(a, b *snapshot) int {
			return cmp.Or(cmp.Compare(b.meta.Term, a.meta.Term), cmp.Compare(b.meta.Index, a.meta.Index))
		})
		c.snapshots = c.snapshots[:min(len(c.snapshots), keptSnapshots)]
		return nil
	})
}
