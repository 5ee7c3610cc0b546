package storage

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// A store has no way to delete a snapshot. So one that is no good is set aside: raft is no longer shown it.

// setAside reports whether the snapshot before the newest, if any, and the log have all that the newest has.
func (s *snapshots) setAside(all []*raft.SnapshotMeta) bool {
	var (
		older raft.SnapshotMeta
		entry raft.Log
	)
	if len(all) > 1 {
		older = *all[1]
	}
	for index := older.Index + 1; index <= all[0].Index; index++ {
		if s.log.GetLog(index, &entry) != nil {
			return false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.aside, s.newest = append(s.aside, all[0].ID), older
	return true
}

// FallBack is for a newest snapshot from which raft could not start. It reports whether an
// earlier one now stands in its place, with nothing lost.
func (g *Guarded) FallBack() bool {
	all, err := g.snapshots.usable()
	return err == nil && len(all) > 1 && g.snapshots.setAside(all)
}

// disown sets aside what a store has made of a snapshot with our tables, if it has made something else of it.
func (s *snapshots) disown() error {
	notes, err := s.guarded.Notes()
	for err == nil && notes.Unproven.Index != 0 {
		var all []*raft.SnapshotMeta
		if all, err = s.usable(); err != nil || len(all) == 0 || all[0].Index != notes.Unproven.Index || all[0].ID == notes.Unproven.Before {
			break
		}
		if ours, err := s.startsAsOurs(all[0].ID); ours || isPassing(err) {
			return err
		}
		if !s.setAside(all) {
			return fmt.Errorf("snapshot %q is not what was written, and the one before it is gone: %w", all[0].ID, errNotKept)
		}
	}
	return err
}
