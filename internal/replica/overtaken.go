package replica

import (
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Raft takes the snapshot that it finished last for its newest (hashicorp/raft#248). If
// a slow one of its own ends after it has installed a later one, it forgets how far its log
// reaches: it may vote for a log that is shorter, and as the leader it sends snapshots
// for ever. So a snapshot and a restore take turns, and one that was overtaken fails.

var errOvertaken = errors.New("a later snapshot was installed while this one was written")

// maxTurn bounds a restore's wait, for a program that persists a snapshot by itself and
// never releases it.
const maxTurn = 10 * time.Second

// turns orders the ends of snapshots with restores.
type turns struct {
	mu       sync.Mutex
	restores uint64
	released chan struct{} // of the last snapshot that has succeeded, or nil
}

func (t *turns) count() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.restores
}

// beginRestore fails the snapshots that are being written. If wait is set, it also
// waits for raft to take note of one that has succeeded.
func (t *turns) beginRestore(wait bool) {
	t.mu.Lock()
	t.restores++
	released := t.released
	t.released = nil
	t.mu.Unlock()
	if wait && released != nil {
		select {
		case <-released:
		case <-time.After(maxTurn):
		}
	}
}

// turn is one snapshot's part.
type turn struct {
	machine  *Machine
	restores uint64
	released chan struct{}
	release  func()
}

func (m *Machine) newTurn() turn {
	released := make(chan struct{})
	return turn{m, m.turns.count(), released, sync.OnceFunc(func() { close(released) })}
}

// finish returns an error unless raft may take note of the snapshot.
func (t turn) finish() error {
	turns := &t.machine.turns
	turns.mu.Lock()
	defer turns.mu.Unlock()
	if turns.restores != t.restores {
		return errOvertaken
	}
	turns.released = t.released
	return nil
}

// inTurn is a wrapped FSM's snapshot.
type inTurn struct {
	raft.FSMSnapshot
	turn
}

func (s inTurn) Persist(sink raft.SnapshotSink) error {
	if err := s.FSMSnapshot.Persist(sink); err != nil {
		return err
	}
	return s.finish()
}

func (s inTurn) Release() {
	s.release()
	s.FSMSnapshot.Release()
}
