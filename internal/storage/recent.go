package storage

import (
	"bytes"
	"sync"

	"github.com/hashicorp/raft"
)

// A wrapped FSM has an entry for each command, so hundreds are in flight, and raft reads each back
// for every follower. Its own cache bounds entries by their number alone, and a program's may be huge.
const (
	recentEntries = 1024
	recentBytes   = 8 << 10 // the most that one of them has
)

// recentLog keeps the latest small entries in memory. They are copies: a program may use its buffer
// again once it has its ack, and a follower may need the entry long after. It is safe for concurrent use.
type recentLog struct {
	raft.LogStore

	mu      sync.RWMutex
	entries [recentEntries]*raft.Log
}

func newRecentLog(store raft.LogStore) raft.LogStore { return &recentLog{LogStore: store} }

func (l *recentLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *recentLog) StoreLogs(entries []*raft.Log) error {
	if err := l.LogStore.StoreLogs(entries); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		slot := &l.entries[entry.Index%recentEntries]
		if *slot = nil; len(entry.Data)+len(entry.Extensions) <= recentBytes {
			own := *entry
			own.Data, own.Extensions = bytes.Clone(entry.Data), bytes.Clone(entry.Extensions)
			*slot = &own
		}
	}
	return nil
}

func (l *recentLog) GetLog(index uint64, into *raft.Log) error {
	l.mu.RLock()
	entry := l.entries[index%recentEntries]
	l.mu.RUnlock()
	if entry == nil || entry.Index != index {
		return l.LogStore.GetLog(index, into)
	}
	*into = *entry
	return nil
}

func (l *recentLog) DeleteRange(first, last uint64) error {
	l.mu.Lock()
	for i, entry := range l.entries {
		if entry != nil && first <= entry.Index && entry.Index <= last {
			l.entries[i] = nil
		}
	}
	l.mu.Unlock()
	return l.LogStore.DeleteRange(first, last)
}
