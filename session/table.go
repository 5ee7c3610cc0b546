package session

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/raftonce/raftonce/dedup"
)

var (
	// ErrFull means that the table has no room for another session, or another name.
	ErrFull = errors.New("session: the table is full")
	// ErrTaken means that a Request's Expected is not the epoch of its name's latest holder.
	ErrTaken = errors.New("session: the name has another holder")
)

// Session describes one client's right to submit commands.
type Session struct {
	ID      [16]byte // picked by the client, so that a repeated Request finds its session
	Epoch   uint64   // picked by the table, from 1, and never given out again
	Name    string   // empty for none
	TTL     time.Duration
	Renewed time.Duration // when the client was last heard from
}

// Table holds the live sessions. The zero Table is empty.
type Table struct {
	byEpoch   map[uint64]*live
	byID      map[[16]byte]*live
	names     map[string]Name
	lastEpoch uint64 // no session, live or ended, has had a higher one
	size      dedup.Size
}

type live struct {
	Session
	window dedup.Window
	ended  bool
}

// Request asks for a session.
type Request struct {
	// ID must be random, and new for each session that the client wants. Two clients with one
	// ID, as if both leave it zero, share a session, and each one's commands pass for the other's retries.
	ID [16]byte
	// TTL is how long the client may be silent before its session is overdue.
	TTL time.Duration
	// Name may be empty. If not, Expected must be the epoch of its latest holder, live or not, so
	// that a late copy of an earlier Request cannot take the name back. A client sends 0 first. At
	// [ErrTaken], answer with the Epoch that [Table.Name] gives, and the client sends again with
	// that. Table.Name has the cursor too.
	Name     string
	Expected uint64
}

// Grant is the answer to a [Request].
type Grant struct {
	Session
	// Repeat is set if a session with that ID was live already. It has only been renewed.
	Repeat bool
	// Fenced is the session that held the name, which has now ended. Its Epoch is 0 if there was none.
	Fenced Session
}

// Open starts a session, unless there are limit sessions already. limit bounds the names as
// well. The error is [ErrFull] or [ErrTaken], and then nothing has changed.
func (t *Table) Open(r Request, now time.Duration, limit int) (Grant, error) {
	if s := t.byID[r.ID]; s != nil {
		s.Renewed = now
		return Grant{Session: s.Session, Repeat: true}, nil
	}
	name, known := t.names[r.Name]
	switch named := r.Name != ""; {
	case named && name.Epoch != r.Expected:
		return Grant{}, ErrTaken
	case named && !known && len(t.names) >= limit:
		return Grant{}, ErrFull
	case t.Len() >= limit && t.byEpoch[name.Epoch] == nil: // replacing a live holder needs no free place
		return Grant{}, ErrFull
	}
	fenced, _ := t.End(name.Epoch)
	t.lastEpoch++
	s := Session{ID: r.ID, Epoch: t.lastEpoch, Name: r.Name, TTL: r.TTL, Renewed: now}
	if t.put(&live{Session: s}); r.Name != "" {
		t.names[r.Name] = Name{Name: r.Name, Epoch: s.Epoch, Cursor: name.Cursor}
	}
	return Grant{Session: s, Fenced: fenced}, nil
}

func (t *Table) put(s *live) {
	if t.byEpoch == nil {
		t.byEpoch, t.byID = map[uint64]*live{}, map[[16]byte]*live{}
	}
	if t.names == nil {
		t.names = map[string]Name{}
	}
	s.window.SizeBy(t.size)
	t.byEpoch[s.Epoch], t.byID[s.ID] = s, s
}

// SizeBy is [dedup.Window.SizeBy] for every session, those to come too.
func (t *Table) SizeBy(size dedup.Size) {
	t.size = size
	for _, s := range t.byEpoch {
		s.window.SizeBy(size)
	}
}

// Get returns the live session with this epoch.
func (t *Table) Get(epoch uint64) (_ Session, ok bool) {
	if s := t.byEpoch[epoch]; s != nil {
		return s.Session, true
	}
	return Session{}, false
}

// End ends the session with this epoch, and returns it if it was live. Its name stays.
func (t *Table) End(epoch uint64) (_ Session, ok bool) {
	s := t.byEpoch[epoch]
	if s == nil {
		return Session{}, false
	}
	delete(t.byEpoch, s.Epoch)
	delete(t.byID, s.ID)
	s.ended = true
	return s.Session, true
}

// Overdue returns the sessions that have not been heard from within their TTL, by epoch.
// It looks at every session, and ends none: call [Table.End] for each.
func (t *Table) Overdue(now time.Duration) (overdue []Session) {
	for _, s := range t.byEpoch {
		if now-s.Renewed > s.TTL {
			overdue = append(overdue, s.Session)
		}
	}
	slices.SortFunc(overdue, func(a, b Session) int { return cmp.Compare(a.Epoch, b.Epoch) })
	return overdue
}

// Len is the number of live sessions.
func (t *Table) Len() int { return len(t.byEpoch) }

// LastEpoch is the highest epoch given out.
func (t *Table) LastEpoch() uint64 { return t.lastEpoch }

// Skip makes sure that no epoch through this one is given out. Use it after restoring a
// backup, which has forgotten the epochs that came after it: end every session, and pass a number
// that no epoch can have reached, such as the entry's wall time in microseconds.
func (t *Table) Skip(epoch uint64) { t.lastEpoch = max(t.lastEpoch, epoch) }
