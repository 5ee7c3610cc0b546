// Package session answers one question: who may submit commands?
//
// It is pure: no goroutine, lock, clock or I/O. Times are readings of a clock
// that the caller advances. Nothing in it is safe for concurrent use.
package session

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/dedup"
)

// ErrFull means that the table has no room for another session.
var ErrFull = errors.New("session: table is full")

// Session is one client's right to submit commands.
type Session struct {
	ID      [16]byte // picked by the client, so that a repeated open finds its session
	Epoch   uint64   // picked by the table, and never given out again
	Name    string   // empty for none
	TTL     time.Duration
	Renewed time.Duration // when the client was last heard from
	Window  dedup.Window
}

// Table holds the live sessions.
type Table struct {
	byEpoch   map[uint64]*Session
	byID      map[[16]byte]*Session
	names     map[string]Name
	lastEpoch uint64 // no session, live or ended, has had a higher one
}

// NewTable returns a table whose first epoch will be lastEpoch+1.
func NewTable(lastEpoch uint64) *Table {
	return &Table{
		byEpoch:   map[uint64]*Session{},
		byID:      map[[16]byte]*Session{},
		names:     map[string]Name{},
		lastEpoch: lastEpoch,
	}
}

// Len is the number of live sessions.
func (t *Table) Len() int { return len(t.byEpoch) }

// LastEpoch is the highest epoch given out.
func (t *Table) LastEpoch() uint64 { return t.lastEpoch }

// Skip makes sure that no epoch through this one is given out.
func (t *Table) Skip(epoch uint64) { t.lastEpoch = max(t.lastEpoch, epoch) }

// Get returns the live session with this epoch, or nil.
func (t *Table) Get(epoch uint64) *Session { return t.byEpoch[epoch] }

// Open gives s an epoch and adds it, unless there are limit sessions already.
// If its ID is live, the open is a repeat, and renews and returns that session.
func (t *Table) Open(s Session, limit int) (*Session, error) {
	if live := t.byID[s.ID]; live != nil {
		live.Renewed = s.Renewed
		return live, nil
	}
	if t.Len() >= limit {
		return nil, ErrFull
	}
	t.lastEpoch++
	s.Epoch = t.lastEpoch
	t.Put(&s)
	return &s, nil
}

// Put adds a session that has its epoch, as when a snapshot is read.
func (t *Table) Put(s *Session) {
	t.byEpoch[s.Epoch] = s
	t.byID[s.ID] = s
}

// Renew returns the live session with this ID and epoch, having noted that it
// was heard from, or nil.
func (t *Table) Renew(id [16]byte, epoch uint64, now time.Duration) *Session {
	// The ID alone would not do: a stale copy of an open can bring it back,
	// with an empty window in which its old commands would run again.
	s := t.byID[id]
	if s == nil || s.Epoch != epoch {
		return nil
	}
	s.Renewed = now
	return s
}

// End removes a session.
func (t *Table) End(s *Session) {
	delete(t.byEpoch, s.Epoch)
	delete(t.byID, s.ID)
}

// Overdue returns the sessions not heard from within their TTL, by epoch.
func (t *Table) Overdue(now time.Duration) []*Session {
	return t.filter(func(s *Session) bool { return now-s.Renewed > s.TTL })
}

// All returns the live sessions, by epoch.
func (t *Table) All() []*Session {
	return t.filter(func(*Session) bool { return true })
}

func (t *Table) filter(keep func(*Session) bool) []*Session {
	var kept []*Session
	for _, s := range t.byEpoch {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	slices.SortFunc(kept, func(a, b *Session) int { return cmp.Compare(a.Epoch, b.Epoch) })
	return kept
}
