package session

// Name outlives the sessions that hold it, so that a client which restarts can find its
// place again. One session holds it at a time: opening another under that name ends, or
// fences, the one before.
type Name struct {
	Name   string
	Epoch  uint64 // of its latest holder, live or not
	Cursor []byte // the holder's place in its own input; see [Table.SetCursor]
}

// Name returns what is known of a name, or the zero Name.
func (t *Table) Name(name string) Name { return t.names[name] }

// NameCount is the number of names.
func (t *Table) NameCount() int { return len(t.names) }

// SetCursor stores a cursor under the name of a live session, and reports whether that has
// one. Call it while a command runs, so that the two are stored together.
func (t *Table) SetCursor(epoch uint64, cursor []byte) (named bool) {
	s, _ := t.Get(epoch)
	if s.Name != "" {
		t.names[s.Name] = Name{Name: s.Name, Epoch: epoch, Cursor: cursor}
	}
	return s.Name != ""
}

// DeleteName forgets a name and its cursor. A live holder goes on without one.
func (t *Table) DeleteName(name string) {
	if holder := t.byEpoch[t.names[name].Epoch]; holder != nil {
		holder.Name = ""
	}
	delete(t.names, name)
}
