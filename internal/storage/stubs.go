package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// A state machine whose state is on disk need not copy that for the log to be cut. It writes a
// stub: a snapshot that has only its head. Whoever opens a stub gets the whole state instead.
//
// That copy is made without raft, which takes no snapshot before it has applied an entry. A leader
// that has just started applies none until a follower has its log, and that one may need the copy first.

const (
	// maxStub is more than any stub's size.
	maxStub = 1024
	// outgoing names the copies, which last until they are closed.
	outgoing = "outgoing-*" + partial
	// copyPause follows a copy that has failed. Raft would ask again at once, and a disk with no room for it would always be full.
	copyPause = 5 * time.Second
)

// Export writes a machine's whole state as a snapshot, and returns the last entry in it.
type Export func(io.Writer) (applied uint64, err error)

type stubs struct {
	ctx    context.Context
	disk   *Disk
	export Export
	turn   chan struct{} // holds a token while a copy is written, and once the node is closed
	failed time.Time     // when the last copy did; the token guards it
}

// ReplaceStubs has a stub open as a whole snapshot from now on, until ctx ends.
func (d *Disk) ReplaceStubs(ctx context.Context, export Export) {
	entries, _ := os.ReadDir(d.Dir) // what a crash has left does no harm, but for its size
	for _, entry := range entries {
		if left, _ := filepath.Match(outgoing, entry.Name()); left {
			_ = os.Remove(filepath.Join(d.Dir, entry.Name()))
		}
	}
	d.snapshots.stubs.Store(&stubs{ctx: ctx, disk: d, export: export, turn: make(chan struct{}, 1)})
}

// AwaitCopy waits until no copy reads the state, nor ever will. Call it once, when the ctx of ReplaceStubs has ended.
func (d *Disk) AwaitCopy() {
	if s := d.snapshots.stubs.Load(); s != nil {
		s.turn <- struct{}{}
	}
}

// openWhole returns no content if that would be a stub.
func (s *snapshots) openWhole(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.SnapshotStore.Open(id)
	if err != nil || meta.Size > maxStub {
		return meta, content, err
	}
	defer func() { _ = content.Close() }()
	small, err := io.ReadAll(content)
	if err != nil || wire.IsStub(small) {
		return meta, nil, err
	}
	return meta, io.NopCloser(bytes.NewReader(small)), nil
}

// OpenNewest opens the snapshot that Newest has described. There is no content if that is a stub.
func (g *Guarded) OpenNewest() (io.ReadCloser, error) {
	_, content, err := g.snapshots.openWhole(g.snapshots.known().ID)
	return content, err
}

// open returns a copy of the state in place of a stub, or of a snapshot that does not open: a node
// that starts from its database never learns that its snapshot has gone bad. The copy may be of a later
// entry. Raft goes by the description that Open returns, and not by the one that it has listed.
func (s *stubs) open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.disk.snapshots.openWhole(id)
	if newest := s.disk.snapshots.known(); err != nil && newest.ID == id {
		meta = &newest
	} else if err != nil || content != nil {
		return meta, content, err
	}
	// The transport does not know yet whom the copy is for. The log must be held while the copy waits too:
	// on a busy leader, each that failed for the lack of it would make the next one wait, and fail.
	settle, release := s.disk.Needs.reserve(meta.Index)
	whole := *meta
	file, err := s.copyInTurn(&whole)
	if err != nil {
		release()
		return nil, nil, err
	}
	settle(whole.Index, whole.Size)
	return &whole, closedOnce{io.NewSectionReader(file, 0, whole.Size), sync.OnceValue(func() error {
		release()
		return discard(file)
	})}, nil
}

func (s *stubs) copyInTurn(meta *raft.SnapshotMeta) (*os.File, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-s.ctx.Done():
		return nil, raft.ErrRaftShutdown
	}
	if pause := copyPause - time.Since(s.failed); pause > 0 {
		select {
		case <-time.After(pause):
		case <-s.ctx.Done():
			return nil, raft.ErrRaftShutdown
		}
	}
	file, err := s.copyState(meta)
	if err != nil {
		s.failed = time.Now()
		return nil, fmt.Errorf("cannot copy the state: %w", err)
	}
	return file, nil
}

// copyState brings meta, which describes a snapshot whose entries the machine has, up to date.
func (s *stubs) copyState(meta *raft.SnapshotMeta) (*os.File, error) {
	file, err := os.CreateTemp(s.disk.Dir, outgoing)
	if err != nil {
		return nil, err
	}
	to := &SyncingWriter{File: file}
	applied, err := s.export(writerUntil{s.ctx, to})
	if err == nil {
		err = advance(meta, s.disk.Log, applied)
	}
	if err != nil {
		return nil, errors.Join(err, discard(file))
	}
	meta.Size = to.Written
	return file, nil
}

func discard(file *os.File) error { return errors.Join(file.Close(), os.Remove(file.Name())) }

// advance makes meta describe the state at a later entry, by the log between.
func advance(meta *raft.SnapshotMeta, log raft.LogStore, to uint64) error {
	for meta.Index < to {
		var entry raft.Log
		if err := log.GetLog(meta.Index+1, &entry); err != nil {
			return fmt.Errorf("entry %d: %w", meta.Index+1, err)
		}
		if meta.Index, meta.Term = entry.Index, entry.Term; entry.Type == raft.LogConfiguration {
			meta.Configuration, meta.ConfigurationIndex = raft.DecodeConfiguration(entry.Data), entry.Index
		}
	}
	return nil
}

// KeepsState reports whether one of the latest snapshots is much more than a stub.
func (g *Guarded) KeepsState() bool {
	all, _ := g.snapshots.usable() // if they cannot be listed, they cannot be dropped either
	return slices.ContainsFunc(all[:min(len(all), keptSnapshots)], func(meta *raft.SnapshotMeta) bool { return meta.Size > maxStub })
}
