package storage

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errOvertaken = errors.New("a later snapshot was installed while this one was written")

// maxTurn bounds a restore's wait, for a program that persists a snapshot by itself and
// never releases it.
const maxTurn = 10 * time.Second

// Turns keeps the end of a snapshot and a restore apart. It is safe for concurrent use.
//
// Raft takes the snapshot that it finished last for its newest (hashicorp/raft#248). If
// a slow one of its own ends after it has installed a later one, it forgets how far its log
// reaches: it may vote for a log that is shorter, and as the leader it sends snapshots
// for ever. So a snapshot that a restore has overtaken fails.
//
// A state machine calls Take in its Snapshot, and BeginRestore in its Restore.
type Turns struct {
	mu       sync.Mutex
	restores uint64
	finished map[*Turn]struct{} // that have succeeded, and are not released yet
	unbegun  map[*Turn]struct{} // whose Persist has not been called
}

// BeginRestore fails the snapshots that are being written. If wait is set, it also
// waits for raft to take note of those that have succeeded.
//
// It releases those that are not being written yet. Raft gets to them only after the restore,
// and a database may not be replaced while a view of it is open.
func (t *Turns) BeginRestore(wait bool) {
	t.mu.Lock()
	t.restores++
	finished, unbegun := t.finished, t.unbegun
	t.finished, t.unbegun = nil, nil
	t.mu.Unlock()
	for turn := range unbegun {
		turn.Release()
	}
	if !wait {
		return
	}
	patience, cancel := context.WithTimeout(context.Background(), maxTurn)
	defer cancel()
	for turn := range finished {
		select {
		case <-turn.released:
		case <-patience.Done():
		}
	}
}

// Turn belongs to one snapshot.
type Turn struct {
	turns    *Turns
	restores uint64
	released chan struct{}
	release  func()
}

// Take returns the turn of a snapshot that begins now, and whose view closeView closes.
func (t *Turns) Take(closeView func()) *Turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	turn := &Turn{turns: t, restores: t.restores, released: make(chan struct{})}
	turn.release = sync.OnceFunc(func() {
		close(turn.released)
		closeView()
	})
	if t.unbegun == nil {
		t.unbegun, t.finished = map[*Turn]struct{}{}, map[*Turn]struct{}{}
	}
	t.unbegun[turn] = struct{}{}
	return turn
}

// Begin starts the snapshot's Persist. It returns an error if the view is closed.
func (t *Turn) Begin() error {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	delete(t.turns.unbegun, t)
	if t.turns.restores != t.restores {
		return errOvertaken
	}
	return nil
}

// Finish ends the snapshot's Persist. It returns an error unless raft may take note of the snapshot.
func (t *Turn) Finish() error {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	if t.turns.restores != t.restores {
		return errOvertaken
	}
	t.turns.finished[t] = struct{}{}
	return nil
}

// Release is for the snapshot's Release.
func (t *Turn) Release() {
	t.turns.mu.Lock()
	delete(t.turns.unbegun, t)
	delete(t.turns.finished, t)
	t.turns.mu.Unlock()
	t.release()
}
