package member

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/future"
)

const (
	compactInterval = 100 * time.Millisecond
	// minTrailing stays well above the entries in flight, so that a follower a
	// moment behind needs no snapshot.
	minTrailing = 64
)

// compact takes snapshots by bytes. Raft counts entries, and one of ours can hold
// thousands of commands.
func (m *Member) compact() {
	// A snapshot is due when the log has grown by as much as the state is large, so
	// that writing snapshots costs a bounded share of writing the log.
	for m.pause(compactInterval) {
		bytes, entries := m.Machine.SinceSnapshot()
		budget := max(m.SnapshotBytes, int(m.Disk.SnapshotSize()))
		if bytes < budget {
			continue
		}
		trailing := float64(entries) * float64(budget) / float64(2*bytes)
		err := m.Snapshot(max(uint64(min(trailing, 1<<32)), minTrailing))
		if err != nil && m.ctx.Err() == nil && !errors.Is(err, raft.ErrNothingNewToSnapshot) {
			m.Log.Warn("cannot take a snapshot", "error", err)
		}
	}
}

// Snapshot takes one, and keeps no more of the log than trailing entries.
func (m *Member) Snapshot(trailing uint64) error {
	m.tuning.Lock()
	defer m.tuning.Unlock()
	keep := func(entries uint64) error {
		config := m.Raft.ReloadableConfig()
		config.TrailingLogs = entries
		return m.Raft.ReloadConfig(config)
	}
	usual := m.Raft.ReloadableConfig().TrailingLogs
	if trailing >= usual {
		return future.Await(m.ctx, m.Raft.Snapshot())
	}
	if err := keep(trailing); err != nil {
		return err
	}
	return errors.Join(future.Await(m.ctx, m.Raft.Snapshot()), keep(usual))
}
