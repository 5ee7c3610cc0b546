package session

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// ErrTaken means that a name has changed hands since the caller last looked.
var ErrTaken = errors.New("session: the name has another holder")

// Name outlives the sessions that hold it, so that a client which restarts can
// find its place again.
type Name struct {
	Name   string
	Epoch  uint64 // of its latest holder, live or not
	Cursor []byte // replaced, never modified
}

// Take is Open for a session with a Name. It fences, and returns, the live
// session that held the name. limit bounds the names as well.
//
// It is a compare-and-swap on the name's epoch, which is 0 for a new name. So a
// stale copy of an earlier open fences nobody.
func (t *Table) Take(s Session, expected uint64, limit int) (opened, fenced *Session, err error) {
	if t.byID[s.ID] != nil {
		opened, err = t.Open(s, limit)
		return opened, nil, err
	}
	name, exists := t.names[s.Name]
	switch {
	case name.Epoch != expected:
		return nil, nil, ErrTaken
	case !exists && len(t.names) >= limit:
		return nil, nil, ErrFull
	}
	if fenced = t.byEpoch[name.Epoch]; fenced != nil {
		t.End(fenced)
		limit = t.Len() + 1 // it takes its predecessor's place
	}
	if opened, err = t.Open(s, limit); err == nil {
		t.PutName(Name{Name: s.Name, Epoch: opened.Epoch, Cursor: name.Cursor})
	}
	return opened, fenced, err
}

// Name returns what is known of a name, or the zero Name.
func (t *Table) Name(name string) Name { return t.names[name] }

// PutName stores a name.
func (t *Table) PutName(name Name) { t.names[name.Name] = name }

// DeleteName forgets a name and its cursor. A live holder goes on without one.
func (t *Table) DeleteName(name string) {
	if holder := t.byEpoch[t.names[name].Epoch]; holder != nil {
		holder.Name = ""
	}
	delete(t.names, name)
}

// NameCount is the number of names.
func (t *Table) NameCount() int { return len(t.names) }

// Names returns all names, by epoch.
func (t *Table) Names() []Name {
	return slices.SortedFunc(maps.Values(t.names), func(a, b Name) int { return cmp.Compare(a.Epoch, b.Epoch) })
}
