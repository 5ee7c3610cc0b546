package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/wire"
)

var errDropsExtensions = errors.New("the log store drops Log.Extensions, where raftonce keeps keys and sessions; " +
	"use one that keeps them, such as raft-boltdb")

// extensionsLog finds out whether a program's log store keeps Log.Extensions. With one that drops
// them, a leader would drop a retry from memory, and its followers would run it from their disks.
type extensionsLog struct {
	raft.LogStore
	guarded *Guarded

	proven  atomic.Bool // an entry of ours has been read back
	probing atomic.Bool // has the next barrier, which no FSM sees, carry extensions
	drops   atomic.Bool // one has lost them
}

func (l *extensionsLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *extensionsLog) StoreLogs(entries []*raft.Log) error {
	if l.proven.Load() {
		return l.LogStore.StoreLogs(entries)
	}
	if i := slices.IndexFunc(entries, func(e *raft.Log) bool { return wire.IsEntry(e.Extensions) }); i >= 0 {
		return l.storeOurs(entries, entries[i])
	}
	if i := slices.IndexFunc(entries, func(e *raft.Log) bool { return e.Type == raft.LogBarrier }); i >= 0 && l.probing.Swap(false) {
		probe := *entries[i]
		probe.Extensions = []byte("raftonce")
		kept, err := l.storeAndRead(slices.Replace(slices.Clone(entries), i, i+1, &probe), &probe)
		l.drops.Store(err == nil && !kept)
		return err
	}
	return l.LogStore.StoreLogs(entries)
}

// storeOurs takes the first entry of ours out again, if it has become a plain one.
func (l *extensionsLog) storeOurs(entries []*raft.Log, ours *raft.Log) error {
	kept, err := l.storeAndRead(entries, ours)
	switch {
	case err != nil:
		return err
	case !kept:
		return explainedError{errors.Join(errDropsExtensions, l.LogStore.DeleteRange(ours.Index, entries[len(entries)-1].Index))}
	}
	l.proven.Store(true)
	return l.guarded.Note(func(n *Notes) { n.Enabled = cmp.Or(n.Enabled, raftapi.Position{Term: ours.Term, Index: ours.Index}) })
}

// DeleteRange forgets the first entry of ours if a new leader's log lacks it.
func (l *extensionsLog) DeleteRange(first, last uint64) error {
	if last > l.guarded.SnapshotPlace().Index {
		l.proven.Store(false)
		err := l.guarded.Note(func(n *Notes) {
			if n.Enabled.Index >= first {
				n.Enabled = raftapi.Position{}
			}
		})
		if err != nil {
			return err
		}
	}
	return l.LogStore.DeleteRange(first, last)
}

// checkKept is for a start, when no cache within the store can answer for its disk.
func (l *extensionsLog) checkKept(ours raftapi.Position) error {
	var stored raft.Log
	if ours.Index != 0 && l.GetLog(ours.Index, &stored) == nil && stored.Term == ours.Term && !wire.IsEntry(stored.Extensions) {
		return fmt.Errorf("entry %d has lost its part of raftonce's: %w", ours.Index, errDropsExtensions)
	}
	return nil
}

func (l *extensionsLog) storeAndRead(entries []*raft.Log, one *raft.Log) (kept bool, _ error) {
	if err := l.LogStore.StoreLogs(entries); err != nil {
		return false, err
	}
	// Raft's cache would answer for the store. It empties itself before it passes any deletion on,
	// even one of an entry that is gone, which the store is free to refuse.
	if cache, ok := l.LogStore.(*raft.LogCache); ok {
		if first, err := cache.FirstIndex(); err == nil {
			_ = cache.DeleteRange(first-1, first-1)
		}
	}
	var stored raft.Log
	err := l.GetLog(one.Index, &stored)
	return bytes.Equal(stored.Extensions, one.Extensions), err
}
