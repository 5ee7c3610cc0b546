package storage

import (
	"errors"

	"github.com/hashicorp/raft"
)

// dropStale deletes the log up to a snapshot, unless it leads up to that
// snapshot. After installing one, raft keeps TrailingLogs entries of whatever it
// had. An old leader's were never committed; if it led again, it would send them
// to a follower as if they had been.
func dropStale(log raft.LogStore, index, term uint64) error {
	first, err := log.FirstIndex()
	if err != nil || first == 0 || first > index {
		return err
	}
	var entry raft.Log
	switch err := log.GetLog(index, &entry); {
	case err == nil && entry.Term == term:
		return nil
	case err != nil && !errors.Is(err, raft.ErrLogNotFound):
		return err
	}
	return log.DeleteRange(first, index)
}

// tidySnapshots calls dropStale for each snapshot, once that is on disk.
type tidySnapshots struct {
	raft.SnapshotStore
	log raft.LogStore
}

// tidy also makes up for a crash between a snapshot and its dropStale.
func tidy(snapshots raft.SnapshotStore, log raft.LogStore) (raft.SnapshotStore, error) {
	have, err := snapshots.List()
	if err == nil && len(have) > 0 {
		err = dropStale(log, have[0].Index, have[0].Term)
	}
	return tidySnapshots{snapshots, log}, err
}

func (s tidySnapshots) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, trans raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, trans)
	if err != nil {
		return nil, err
	}
	return &tidySink{SnapshotSink: sink, log: s.log, index: index, term: term}, nil
}

type tidySink struct {
	raft.SnapshotSink
	log         raft.LogStore
	index, term uint64
	over        bool // the file store answers nil to a Close after a Cancel or a failure
}

func (s *tidySink) Cancel() error {
	s.over = true
	return s.SnapshotSink.Cancel()
}

func (s *tidySink) Close() error {
	over := s.over
	s.over = true
	if err := s.SnapshotSink.Close(); err != nil || over {
		return err
	}
	return dropStale(s.log, s.index, s.term)
}
