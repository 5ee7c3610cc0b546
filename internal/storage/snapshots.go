package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

var (
	errCancelled = errors.New("the snapshot was cancelled")
	errSealed    = errors.New("the node is closing")
)

// snapshots is the snapshot store as raft sees it. It shows only the newest, since the
// log after an older one may be gone, and it keeps the log in step with that one.
type snapshots struct {
	raft.SnapshotStore
	log      raft.LogStore
	failStop *failStop

	mu     sync.Mutex
	newest raft.SnapshotMeta
	begun  uint64 // the index of the snapshot that was begun last, unless that has failed
	sealed bool
	unread string // a snapshot that has replaced the log, and that raft has yet to restore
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

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	all, err := s.SnapshotStore.List()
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

// Open returns content that may be closed twice.
func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.SnapshotStore.Open(id)
	s.mu.Lock()
	vital := s.unread == id
	if vital {
		s.unread = ""
	}
	s.mu.Unlock()
	if err == nil {
		return meta, closedOnce{content, sync.OnceValue(content.Close)}, nil
	}
	if vital {
		// Raft would go on from before it, and panic at the first entry that it misses.
		_ = s.failStop.write(func() error { return fmt.Errorf("snapshot %q does not read back: %w", id, err) })
	}
	return nil, nil, err
}

type closedOnce struct {
	io.Reader
	close func() error
}

func (c closedOnce) Close() error { return c.close() }

func (s *snapshots) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, trans raft.Transport,
) (raft.SnapshotSink, error) {
	inner, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, trans)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed {
		return nil, errors.Join(errSealed, inner.Cancel())
	}
	s.begun = max(s.begun, index)
	return &sink{SnapshotSink: inner, store: s, index: index, term: term}, nil
}

// sink ends once, however often raft closes and cancels it.
type sink struct {
	raft.SnapshotSink
	store       *snapshots
	index, term uint64
	over        bool
	err         error // of Close
}

func (s *sink) Cancel() error {
	if s.over {
		return nil
	}
	s.end(errCancelled)
	return s.SnapshotSink.Cancel()
}

func (s *sink) Close() error {
	if !s.over {
		s.end(s.keep())
	}
	return s.err
}

func (s *sink) keep() error {
	if err := s.SnapshotSink.Close(); err != nil {
		if s.isStray() {
			_ = s.store.failStop.write(func() error { return fmt.Errorf("snapshot %q: %w", s.ID(), err) })
		}
		return err
	}
	dropped, err := dropStale(s.store.log, s.index, s.term)
	_, _ = s.store.List() // a failure shows when raft lists them
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if dropped {
		s.store.unread = s.ID()
	}
	return err
}

// isStray reports whether a snapshot that has failed may be in the store all the same, and is not
// of this node's own log. Raft goes on as if there were none. After a Restore it would append
// at that very index, and then send the snapshot to followers as the state of that entry.
func (s *sink) isStray() bool {
	var entry raft.Log
	if s.store.log.GetLog(s.index, &entry) == nil && entry.Term == s.term {
		return false
	}
	all, err := s.store.SnapshotStore.List()
	return err != nil || slices.ContainsFunc(all, func(meta *raft.SnapshotMeta) bool { return meta.ID == s.ID() })
}

func (s *sink) end(err error) {
	s.over, s.err = true, err
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if err != nil && s.store.begun == s.index {
		s.store.begun = 0
	}
}

// SnapshotSize is the size of the newest snapshot. Like the next two, it reads nothing from disk.
func (d *Disk) SnapshotSize() int64 { return d.snapshots.known().Size }

// SnapshotPlace is that of the last entry in the newest snapshot.
func (d *Disk) SnapshotPlace() raftapi.Position {
	newest := d.snapshots.known()
	return placeOf(&newest)
}

// SnapshotBegun is the highest index of a snapshot that has been begun since Open, unless that one has failed.
func (d *Disk) SnapshotBegun() uint64 {
	d.snapshots.mu.Lock()
	defer d.snapshots.mu.Unlock()
	return d.snapshots.begun
}

// AwaitRestore waits for a call of r.Restore that is under way, and lets no other begin. Call
// it before r.Shutdown: raft panics if it is shut down while its machine restores for one.
func (d *Disk) AwaitRestore(r *raft.Raft) {
	d.snapshots.mu.Lock()
	d.snapshots.sealed = true
	d.snapshots.mu.Unlock()
	for r.State() == raft.Leader && r.AppliedIndex() < d.SnapshotBegun() {
		time.Sleep(10 * time.Millisecond) // raft gives no signal
	}
}

// CountingConfigurations makes raft count a change of membership as applied to fsm. Otherwise
// it refuses every snapshot from then until the next command.
func CountingConfigurations(fsm raft.FSM) raft.FSM { return configured{fsm} }

type configured struct{ raft.FSM }

func (configured) StoreConfiguration(uint64, raft.Configuration) {}
