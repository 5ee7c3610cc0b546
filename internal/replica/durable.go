package replica

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
)

// This file has the adapters for a state machine on disk. They apply entries as those in memory
// do, and differ in their snapshots, whose rows hold the library's state.

// durableFormat is the first in which members read the snapshots of a service on disk.
const durableFormat = 2

var errFormatOne = errors.New("a service on disk takes no snapshot before format 2, which needs every member to run this release, " +
	"and Node.Upgrade on a raft of your own")

type durableService struct {
	*service
	db *database
}

func (s durableService) snapshot(library *state, turns *storage.Turns, stub bool) (raft.FSMSnapshot, error) {
	if library.Versions.Format < durableFormat && !s.db.recovering { // with no quorum, nobody could raise it
		return nil, errFormatOne
	}
	view := io.WriterTo(new(bytes.Reader))
	if !stub {
		var err error
		if view, err = s.view(); err != nil {
			return nil, err
		}
	}
	return s.newSnapshot(library.summary(stub), view, turns, s.db.covering(!stub)), nil
}

// restore takes the snapshot of a service that had its state in memory too.
func (s durableService) restore(source io.ReadCloser) (*state, error) {
	var size byteCount
	r := bufio.NewReader(io.TeeReader(source, &size))
	front, counts, err := readSnapshot(r)
	if err == nil {
		err = s.process.checkVersions(front.Versions)
	}
	given := front
	switch {
	case err != nil:
		return nil, err
	case counts != nil && counts.Stub:
		return nil, errors.New("it only stands for the database of the node that wrote it, and has no state")
	case counts != nil:
		given = nil
	}
	restored, err := s.db.restore(func() (*state, error) { return given, s.restoreOwn(r) })
	if err == nil && restored.progress().Head != front.Head {
		err = fmt.Errorf("it is of entry %d, and the rows that the service has restored are of entry %d; a Durable's snapshot must have its rows", front.Index, restored.Index)
	}
	s.process.snapshotSize.Store(int64(size))
	return restored, err
}

// durableWrapper puts nothing into a snapshot, and hands out the store's own sink and reader: the store may read them.
type durableWrapper struct {
	*wrapper
	db *database
}

// Traits has each batch committed before raft answers for it, since the program's readers look at its database.
func (w durableWrapper) Traits() Traits {
	traits := w.wrapper.Traits()
	traits.commitsAtOnce = true
	return traits
}

// took goes by the snapshot, and not by the next entry: a restart goes on from the rows, and would excuse ever more.
func (w durableWrapper) took(s *state) {
	if w.wrapper.took(s); w.db.stores != nil {
		w.afterSnapshot = w.db.stores.SnapshotPlace().Index + 1
	}
}

func (w durableWrapper) snapshot(_ *state, turns *storage.Turns, _ bool) (raft.FSMSnapshot, error) {
	return w.snapshotBehind(w.db.covering(true), turns)
}

// restore takes the snapshot of an FSM that had its state in memory too, if that is read through us.
func (w durableWrapper) restore(source io.ReadCloser) (*state, error) {
	return w.db.restore(func() (*state, error) {
		front, err := w.restoreFrom(&innerSource{whole: source, isPlain: func() bool { return true }})
		if err != nil || front.Table == 0 {
			return nil, err
		}
		return front, nil
	})
}
