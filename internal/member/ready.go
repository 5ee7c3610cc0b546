package member

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Ready says why the node is not a working member, or is nil.
func (m *Member) Ready() error {
	m.mu.Lock()
	stage, obstacle := m.identity.Stage, m.obstacle
	m.mu.Unlock()
	if stage != storage.Member {
		return errors.Join(fmt.Errorf("it is not a member yet (%s)", stage), obstacle)
	}
	if _, known := m.find(m.ID); !known {
		return errors.New("it has been removed from the cluster")
	}
	applied, committed := m.reached(), m.network.Committed()
	if committed > 0 && (!m.pace.keepsUp(applied, committed, time.Now()) || applied+maxLag < committed) {
		return fmt.Errorf("it is catching up, and has applied entry %d of %d", applied, committed)
	}
	return nil
}

// reached is the last entry that this node is done with. Raft's AppliedIndex counts
// thousands that are only queued for the machine, and the machine never sees a no-op.
func (m *Member) reached() uint64 {
	queued, done := m.Raft.AppliedIndex(), m.Machine.Progress().Index
	if done >= queued {
		return queued
	}
	first, err := m.Disk.Log.FirstIndex()
	if err != nil || first == 0 {
		return queued // a snapshot has replaced the log
	}
	for index := max(done+1, first); index <= queued; index++ {
		var entry raft.Log
		if m.Disk.Log.GetLog(index, &entry) == nil && wire.IsEntry(entry.Data) {
			return index - 1
		}
	}
	return queued
}
