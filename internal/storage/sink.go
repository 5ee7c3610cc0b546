package storage

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/wire"
)

var (
	errCancelled = errors.New("the snapshot was cancelled")
	errNotKept   = errors.New("the snapshot store has not kept what was written to it, which starts with raftonce's tables; " +
		"an FSM whose store reads its snapshots must keep those tables itself, as a raftonce.Durable")
)

// sink ends once, however often raft closes and cancels it.
type sink struct {
	raft.SnapshotSink
	store       *snapshots
	index, term uint64
	start       []byte // of what was written
	own         bool   // see TakeOwn
	over        bool
	err         error // of Close
}

// Bare returns the store's own sink, which an FSM may expect to be given.
func Bare(to raft.SnapshotSink) raft.SnapshotSink {
	if ours, ok := to.(*sink); ok {
		return ours.SnapshotSink
	}
	return to
}

// TakeOwn is for a Durable that writes its own state to a sink. It returns the last entry that
// raft takes that state to have.
func TakeOwn(to raft.SnapshotSink) (index uint64, known bool) {
	ours, known := to.(*sink)
	if !known {
		return 0, false
	}
	ours.own = true
	return ours.index, true
}

func (s *sink) Write(p []byte) (int, error) {
	wasOurs := s.isOurs()
	s.start = append(s.start, p[:min(len(p), len(wire.SnapshotMagic)-len(s.start))]...)
	if !wasOurs && s.isUnproven() { // and not in Close, since an FSM may close the store's own sink
		if err := s.store.guarded.Note(func(n *Notes) { n.Unproven = Unproven{s.index, s.store.known().ID} }); err != nil {
			return 0, err
		}
	}
	n, err := s.SnapshotSink.Write(p)
	if err != nil && s.isUnproven() && !errors.As(err, new(syscall.Errno)) {
		err = fmt.Errorf("%w: %w", errNotKept, err)
	}
	return n, err
}

// isOurs reports whether the snapshot is in our format, and so not in one that its store could know.
func (s *sink) isOurs() bool { return string(s.start) == wire.SnapshotMagic }

func (s *sink) isUnproven() bool { return s.isOurs() && !s.store.keepsBytes.Load() }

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

// keep returns nil only if raft may cut its log.
func (s *sink) keep() error {
	unproven, before := s.isUnproven(), s.store.known()
	if !s.own {
		s.store.mu.Lock()
		s.store.received = s.ID()
		s.store.mu.Unlock()
	}
	err := s.SnapshotSink.Close()
	var listed bool
	if err == nil {
		listed, err = s.verify(unproven)
	}
	if errors.Is(err, errNotKept) {
		err = errors.Join(err, s.store.disown())
	}
	if err != nil && s.index != before.Index && s.isStray() {
		_ = s.store.failStop.write(func() error { return fmt.Errorf("snapshot %q: %w", s.ID(), err) })
	}
	if err != nil || !listed { // a store that is its FSM's database lists a snapshot only once that is restored
		return err
	}
	if err := s.endDoubt(); err != nil {
		return err
	}
	dropped, err := dropStale(s.store.log, s.index, s.term)
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if dropped {
		s.store.unread = s.ID()
	}
	return err
}

// endDoubt is for a snapshot that the store has kept, and which must not be taken for an earlier one that it has not.
func (s *sink) endDoubt() error {
	if s.store.doubtful.Store(false); s.store.keepsBytes.Load() {
		return nil
	}
	return s.store.guarded.Note(func(n *Notes) {
		if n.Unproven.Index <= s.index {
			n.Unproven = Unproven{}
		}
	})
}

// verify reports whether the store has this snapshot, or a later one. One of ours it must have.
func (s *sink) verify(readBack bool) (listed bool, _ error) {
	all, err := s.store.List()
	listed = len(all) > 0 && placeOf(all[0]).Compare(raftapi.Position{Term: s.term, Index: s.index}) >= 0
	switch {
	case err != nil || !s.isOurs():
		return listed, err
	case !listed:
		return false, errNotKept
	case !readBack || all[0].Index != s.index:
		return true, nil
	}
	switch ours, err := s.store.startsAsOurs(s.ID()); {
	case isPassing(err):
		return true, err
	case !ours:
		return true, errors.Join(errNotKept, err)
	}
	s.store.keepsBytes.Store(true)
	return true, s.store.guarded.Note(func(n *Notes) { n.Unproven = Unproven{} })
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
	if err != nil && s.store.begun.Index == s.index {
		s.store.begun = raftapi.Position{}
	}
}
