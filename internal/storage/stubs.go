package storage

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// A state machine whose state is on disk need not copy that for the log to be cut. It writes a
// stub: a snapshot that has only its head. Whoever opens a stub gets a whole snapshot instead.

const (
	// maxStub is more than any stub's size.
	maxStub = 1024
	// handOver is time enough for raft to give its transport a snapshot that it has opened.
	handOver = 10 * time.Second
)

type stubs struct {
	store *snapshots
	whole func() (raft.SnapshotFuture, error)
	turn  chan struct{} // holds a token while a whole snapshot is taken
}

// ReplaceStubs names how to take a whole snapshot. Until it is called, a stub opens as it is.
func (g *Guarded) ReplaceStubs(whole func() (raft.SnapshotFuture, error)) {
	g.snapshots.stubs.Store(&stubs{store: g.snapshots, whole: whole, turn: make(chan struct{}, 1)})
}

// peekStub reports whether content is a stub, and returns it again unread.
func peekStub(meta *raft.SnapshotMeta, content io.ReadCloser) (_ io.ReadCloser, stub bool, _ error) {
	if meta.Size > maxStub {
		return content, false, nil
	}
	defer func() { _ = content.Close() }()
	small, err := io.ReadAll(content)
	return io.NopCloser(bytes.NewReader(small)), wire.IsStub(small), err
}

// openNewest returns no content if that would be a stub.
func (s *snapshots) openNewest() (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.SnapshotStore.Open(s.known().ID)
	var stub bool
	if err == nil {
		content, stub, err = peekStub(meta, content)
	}
	if err != nil || stub {
		return meta, nil, err
	}
	return meta, content, nil
}

// OpenNewest opens the snapshot that Newest has described. There is no content if that is a stub.
func (g *Guarded) OpenNewest() (io.ReadCloser, error) {
	_, content, err := g.snapshots.openNewest()
	return content, err
}

// replace returns a later, whole snapshot in place of a stub, or of one that has not opened: a
// node that starts from its database never learns that its snapshot has gone bad. Raft goes by
// the description that Open returns, and not by the one that it has listed.
func (s *stubs) replace(meta *raft.SnapshotMeta, content io.ReadCloser, err error) (*raft.SnapshotMeta, io.ReadCloser, error) {
	var stub bool
	if err == nil {
		content, stub, err = peekStub(meta, content)
	}
	if err == nil && !stub {
		return meta, content, nil
	}
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	// The log may be cut again before the transport knows whom the snapshot is for.
	needs, from := s.store.guarded.Needs, s.store.known().Index
	needs.expect(from, 24*time.Hour)
	defer needs.expect(from, handOver)
	if meta, content, err := s.store.openNewest(); content != nil { // another caller's
		return meta, content, err
	}
	taken, err := s.whole()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot take a snapshot with the state in it: %w", err)
	}
	return taken.Open()
}

// KeepsState reports whether one of the latest snapshots is much more than a stub.
func (g *Guarded) KeepsState() bool {
	all, _ := g.snapshots.usable() // if they cannot be listed, they cannot be dropped either
	return slices.ContainsFunc(all[:min(len(all), keptSnapshots)], func(meta *raft.SnapshotMeta) bool { return meta.Size > maxStub })
}
