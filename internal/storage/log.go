package storage

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wal"
)

// LogDir is where a node keeps its log, once that has moved out of BoltFile.
const LogDir = "wal"

// movingLog is a log that begins in another store, and moves to segments. Nothing is copied: later
// entries go to the segments, and compaction empties the old store in time. So every entry in the old
// store comes before every one in the segments. It is safe for concurrent use.
type movingLog struct {
	old     raft.LogStore
	failed  func(error)                 // hears of a failure in the background
	entries atomic.Pointer[wal.Entries] // nil before the move
	writer  atomic.Pointer[wal.Log]     // likewise, and until found has been resumed
	found   *wal.Found                  // what was in the segments at the start, if the log had moved

	// mayOverlap is asked on raft's main goroutine. It is set before raft starts.
	mayOverlap func() bool
}

func (l *movingLog) moveTo(segments *wal.Log) {
	segments.OnFailure(l.failed)
	l.entries.Store(segments.Entries)
	l.writer.Store(segments)
}

// id is 0 before the move.
func (l *movingLog) id() wal.ID {
	if segments := l.writer.Load(); segments != nil {
		return segments.ID
	}
	if l.found != nil {
		return l.found.ID
	}
	return 0
}

// writable returns the segments, or nil before the move. The first call must have no other beside it.
func (l *movingLog) writable() (*wal.Log, error) {
	if l.found == nil || l.writer.Load() != nil {
		return l.writer.Load(), nil
	}
	segments, err := l.found.Resume()
	if err == nil {
		l.moveTo(segments)
	}
	return segments, err
}

func (l *movingLog) close() error {
	if segments := l.writer.Load(); segments != nil {
		return segments.Close()
	}
	if entries := l.entries.Load(); entries != nil {
		entries.Close()
	}
	return nil
}

// bounds are those of the segments.
func (l *movingLog) bounds() (first, last uint64) {
	if entries := l.entries.Load(); entries != nil {
		return entries.Bounds()
	}
	return 0, 0
}

func (l *movingLog) FirstIndex() (uint64, error) {
	old, err := l.old.FirstIndex()
	first, _ := l.bounds()
	return cmp.Or(old, first), err
}

func (l *movingLog) LastIndex() (uint64, error) {
	if _, last := l.bounds(); last != 0 {
		return last, nil
	}
	return l.old.LastIndex()
}

func (l *movingLog) GetLog(index uint64, into *raft.Log) (err error) {
	if first, _ := l.bounds(); first == 0 || index < first {
		return l.old.GetLog(index, into)
	}
	if *into, err = l.entries.Load().Get(index); err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		return unreadableError{err}
	}
	return err
}

// unreadableError is a failure to read the segments.
type unreadableError struct{ error }

func (e unreadableError) Unwrap() error { return e.error }

func (l *movingLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs may return before the sync: see [Disk.Overlap].
func (l *movingLog) StoreLogs(entries []*raft.Log) error {
	segments, err := l.writable()
	if err != nil {
		return err
	}
	if segments == nil {
		return l.old.StoreLogs(entries)
	}
	if err := segments.Append(entries); err != nil {
		return err
	}
	// A configuration changes the quorum as soon as it is stored, perhaps to this node alone.
	configures := slices.ContainsFunc(entries, func(entry *raft.Log) bool { return entry.Type == raft.LogConfiguration })
	if configures || l.mayOverlap == nil || !l.mayOverlap() {
		return segments.Sync()
	}
	segments.SyncSoon()
	return nil
}

// sync returns when every entry is on disk.
func (l *movingLog) sync() error {
	if segments := l.writer.Load(); segments != nil {
		return segments.Sync()
	}
	return nil
}

// DeleteRange works inwards from the end of the log that the range touches, so that a crash leaves no hole.
func (l *movingLog) DeleteRange(from, to uint64) error {
	oldFirst, firstErr := l.old.FirstIndex()
	oldLast, err := l.old.LastIndex()
	if err = errors.Join(firstErr, err); err != nil {
		return err
	}
	first, last := l.bounds()
	steps := []func() error{l.sync}
	if oldLast != 0 && from <= oldLast && to >= oldFirst {
		steps = append(steps, func() error { return l.old.DeleteRange(from, to) })
	}
	if last != 0 && from <= last && to >= first {
		steps = append(steps, func() error {
			segments, err := l.writable()
			if err != nil {
				return err
			}
			return segments.Delete(from, to)
		})
	}
	if to >= last {
		slices.Reverse(steps[1:])
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// syncedFirst is a stable store that stores nothing ahead of the log. Raft stores a term
// before it follows or votes, and from then on answers for all the entries that it has.
type syncedFirst struct {
	raft.StableStore
	log *movingLog
}

func (s syncedFirst) SetUint64(key []byte, value uint64) error {
	if err := s.log.sync(); err != nil {
		return err
	}
	return s.StableStore.SetUint64(key, value)
}
