package test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// adopter is one program that has swapped raft.NewRaft for ours. Its stores outlast its restarts.
type adopter struct {
	id     string
	logs   raft.LogStore
	stable raft.StableStore
	snaps  raft.SnapshotStore
	trans  raft.Transport
	tune   func(*raft.Config)
	cfg    raftonce.AttachConfig
}

func newAdopter(id string) *adopter {
	store := raft.NewInmemStore()
	_, trans := raft.NewInmemTransport(raft.ServerAddress(id))
	return &adopter{id: id, logs: store, stable: store, snaps: raft.NewInmemSnapshotStore(), trans: trans, cfg: raftonce.AttachConfig{Logger: quiet}}
}

func onFakeClock(t *testing.T, story func(t *testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { elapse(10 * time.Second) }) // for raft's own stragglers
		story(t)
	})
}

func (a *adopter) config() *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput, config.LogLevel = raft.ServerID(a.id), io.Discard, "off"
	if a.tune != nil {
		a.tune(config)
	}
	return config
}

func (a *adopter) start(t *testing.T, inner raft.FSM) *raftonce.Node {
	t.Helper()
	node, err := raftonce.NewRaft(a.config(), inner, a.logs, a.stable, a.snaps, a.trans, a.cfg)
	must(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return node
}

func (a *adopter) startBare(t *testing.T, inner raft.FSM) *raft.Raft {
	t.Helper()
	r, err := raft.NewRaft(a.config(), inner, a.logs, a.stable, a.snaps, a.trans)
	must(t, err)
	t.Cleanup(func() { _ = r.Shutdown().Error() })
	return r
}

// lead starts a cluster of one.
func (a *adopter) lead(t *testing.T, inner raft.FSM) *raftonce.Node {
	t.Helper()
	node := a.start(t, inner)
	leadAlone(t, node.Raft(), a.id)
	return node
}

func leadAlone(t *testing.T, r *raft.Raft, id string) {
	t.Helper()
	_ = r.BootstrapCluster(voting(id)).Error() // which fails after a restart
	harness.WaitFor(t, "a leader", func() bool { return r.State() == raft.Leader })
	must(t, r.Barrier(0).Error())
}

func voting(ids ...string) (c raft.Configuration) {
	for _, id := range ids {
		c.Servers = append(c.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	return c
}

func connectAll(all ...*raft.InmemTransport) {
	for _, from := range all {
		for _, to := range all {
			from.Connect(to.LocalAddr(), to)
		}
	}
}

// rack is a snapshot store of a program's own. It lists by term and index, as raft asks.
type rack struct {
	newestFirst bool                // among those at one index
	retain      int                 // or 0 for all
	keep        func([]byte) []byte // what it makes of a snapshot, or nil for the same
	creating    func()              // may be nil

	mu    sync.Mutex
	made  int
	items []*racked
}

type racked struct {
	bytes.Buffer
	rack *rack
	meta raft.SnapshotMeta
	over bool
}

func (s *rack) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, at uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	if s.creating != nil {
		s.creating()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.made++
	return &racked{rack: s, meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprint("s", s.made), Index: index, Term: term, Configuration: members, ConfigurationIndex: at,
	}}, nil
}

func (s *rack) List() (all []*raft.SnapshotMeta, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, item := range s.items {
		all = append(all, &item.meta)
	}
	return all, nil
}

func (s *rack) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, item := range s.items {
		if item.meta.ID == id {
			return &item.meta, io.NopCloser(bytes.NewReader(item.Bytes())), nil
		}
	}
	return nil, nil, errors.New("no such snapshot")
}

func (i *racked) ID() string    { return i.meta.ID }
func (i *racked) Cancel() error { i.over = true; return nil }

func (i *racked) Close() error {
	if i.over {
		return nil
	}
	i.over = true
	s := i.rack
	if s.keep != nil {
		i.Buffer = *bytes.NewBuffer(s.keep(i.Bytes()))
	}
	i.meta.Size = int64(i.Len())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newestFirst {
		s.items = slices.Insert(s.items, 0, i)
	} else {
		s.items = append(s.items, i)
	}
	slices.SortStableFunc(s.items, func(a, b *racked) int {
		return cmp.Or(cmp.Compare(b.meta.Term, a.meta.Term), cmp.Compare(b.meta.Index, a.meta.Index))
	})
	if s.retain > 0 {
		s.items = s.items[:min(len(s.items), s.retain)]
	}
	return nil
}
