package storage

import (
	"errors"

	"github.com/hashicorp/raft"
)

// cutTogether bounds the entries that one write deletes, since appends wait behind it.
const cutTogether = 8192

// dropStale deletes the log up to a snapshot, unless it leads up to that
// snapshot. After installing one, raft keeps TrailingLogs entries of whatever it
// had. An old leader's were never committed; if it led again, it would send them
// to a follower as if they had been.
//
// The log then has no gap either. So raft is never told that a store is a
// MonotonicLogStore: it would delete the entries beyond the snapshot too, go on
// believing that it has them, and be sent that snapshot for ever.
func dropStale(log raft.LogStore, index, term uint64) (dropped bool, _ error) {
	first, err := log.FirstIndex()
	if err != nil || first == 0 || first > index {
		return false, err
	}
	last, err := log.LastIndex()
	var entry raft.Log
	if err == nil && index <= last {
		err = log.GetLog(index, &entry)
	}
	switch {
	case err == nil && index <= last && entry.Term == term:
		return false, nil
	case err != nil && !errors.Is(err, raft.ErrLogNotFound):
		return false, err
	}
	return true, cutThrough(log, index)
}

// cutThrough deletes the start of the log, oldest first.
func cutThrough(log raft.LogStore, index uint64) error {
	first, firstErr := log.FirstIndex()
	last, err := log.LastIndex()
	if err = errors.Join(firstErr, err); err != nil || first == 0 {
		return err
	}
	for last = min(last, index); first <= last; {
		end := min(first+cutTogether-1, last)
		if err := log.DeleteRange(first, end); err != nil {
			return err
		}
		next, err := log.FirstIndex() // which skips a gap
		if err != nil || next == 0 {
			return err
		}
		first = max(next, end+1)
	}
	return nil
}

// heldLog is the log as raft sees it.
type heldLog struct {
	raft.LogStore
	guarded *Guarded
}

func (l heldLog) DeleteRange(first, last uint64) error {
	if last > l.guarded.SnapshotPlace().Index {
		return l.LogStore.DeleteRange(first, last) // a conflict, and no compaction
	}
	for _, h := range l.guarded.Needs.holds() {
		if h.from != 0 && h.from <= last && l.fits(h.from, h.maxBytes) {
			last = h.from - 1
		}
	}
	return cutThrough(l.LogStore, last)
}

// fits reports whether the log has all that follows from, in no more than maxBytes.
func (l heldLog) fits(from uint64, maxBytes int64) bool {
	index, err := l.LastIndex()
	for ; err == nil && index > from && maxBytes >= 0; index-- {
		var entry raft.Log
		err = l.GetLog(index, &entry)
		maxBytes -= int64(len(entry.Data)+len(entry.Extensions)) + EntryCost
	}
	return err == nil && maxBytes >= 0
}
