package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/wire"
)

var errSealed = errors.New("the node is closing")

// snapshots is the snapshot store as raft sees it. It shows only the newest, since the
// log after an older one may be gone, and it keeps the log in step with that one.
type snapshots struct {
	raft.SnapshotStore
	log      raft.LogStore
	guarded  *Guarded
	failStop *failStop
	// keepsBytes is set once it is known that the store gives back what it was given.
	keepsBytes atomic.Bool
	// doubtful is set from when the store may have mangled a trial's copy until it has kept a snapshot.
	doubtful atomic.Bool
	stubs    atomic.Pointer[stubs]

	mu       sync.Mutex
	newest   raft.SnapshotMeta
	begun    raftapi.Position // of the furthest snapshot that has been begun, unless that has failed
	sealed   bool
	aside    []string // snapshots that raft is not to see
	received string   // the last snapshot that no Durable here has written, and which raft opens to restore it
	unread   string   // a snapshot that has replaced the log, and that raft has yet to restore
}

// tidy makes up for a crash between a snapshot and its dropStale.
func (s *snapshots) tidy() error {
	all, err := s.List()
	if err == nil && len(all) > 0 {
		_, err = dropStale(s.log, all[0].Index, all[0].Term)
	}
	return err
}

// known returns the newest snapshot, or the zero value, and reads nothing from disk.
func (s *snapshots) known() raft.SnapshotMeta {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest
}

func placeOf(meta *raft.SnapshotMeta) raftapi.Position {
	return raftapi.Position{Term: meta.Term, Index: meta.Index}
}

// usable lists the snapshots that have not been set aside, the newest first.
func (s *snapshots) usable() ([]*raft.SnapshotMeta, error) {
	all, err := s.SnapshotStore.List()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(all), func(meta *raft.SnapshotMeta) bool { return slices.Contains(s.aside, meta.ID) }), err
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	all, err := s.usable()
	if len(all) == 0 {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if placeOf(all[0]).Compare(placeOf(&s.newest)) >= 0 { // or else another call has overtaken this one
		s.newest = *all[0]
	}
	return all[:1], err
}

func (s *snapshots) startsAsOurs(id string) (bool, error) {
	_, content, err := s.SnapshotStore.Open(id)
	if err != nil {
		return false, err
	}
	defer func() { _ = content.Close() }()
	start, err := io.ReadAll(io.LimitReader(content, int64(len(wire.SnapshotMagic))))
	return string(start) == wire.SnapshotMagic, err
}

// Open returns the store's own content, which an FSM may expect to be given.
func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if s.doubtful.Load() {
		return nil, nil, errors.New("the snapshot store is being tried, and its newest snapshot may not be what was written")
	}
	s.mu.Lock()
	vital, received := s.unread == id, s.received == id
	if vital {
		s.unread = ""
	}
	s.mu.Unlock()
	if stubs := s.stubs.Load(); stubs != nil && !received { // the machine may not have that one's state yet
		return stubs.open(id)
	}
	meta, content, err := s.SnapshotStore.Open(id)
	if err == nil {
		return meta, content, nil
	}
	if vital {
		// Raft would go on from before it, and panic at the first entry that it misses.
		_ = s.failStop.write(func() error { return fmt.Errorf("snapshot %q does not read back: %w", id, err) })
	}
	return nil, nil, err
}

// closingOnce is a store whose contents may be closed twice.
type closingOnce struct{ raft.SnapshotStore }

func (c closingOnce) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := c.SnapshotStore.Open(id)
	if err != nil {
		return nil, nil, err
	}
	return meta, closedOnce{content, sync.OnceValue(content.Close)}, nil
}

type closedOnce struct {
	io.Reader
	close func() error
}

func (c closedOnce) Close() error { return c.close() }

func (s *snapshots) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, trans raft.Transport,
) (raft.SnapshotSink, error) {
	if newest := s.known(); index > newest.Index && term < newest.Term { // the log would be cut for a snapshot that no start reads
		return nil, fmt.Errorf("a snapshot of term %d would be listed behind the last, of term %d; try again after an entry of this term", term, newest.Term)
	}
	inner, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, trans)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed {
		return nil, errors.Join(errSealed, inner.Cancel())
	}
	if index >= s.begun.Index {
		s.begun = raftapi.Position{Term: term, Index: index}
	}
	return &sink{SnapshotSink: inner, store: s, index: index, term: term}, nil
}

// CountingConfigurations makes raft count a change of membership as applied to fsm. Otherwise
// it refuses every snapshot from then until the next command.
func CountingConfigurations(fsm raft.FSM) raft.FSM { return configured{fsm} }

type configured struct{ raft.FSM }

func (configured) StoreConfiguration(uint64, raft.Configuration) {}
