package session

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/raftonce/raftonce/dedup"
)

// Rows is all that a [Table] holds, for a snapshot. Equal tables have equal rows.
type Rows struct {
	LastEpoch uint64
	Sessions  []Row  // by epoch
	Names     []Name // by epoch
}

// Row is a live session, with its stored replies.
type Row struct {
	Session
	Window dedup.WindowRow
}

// Rows returns what the table holds now. Later calls of its methods leave that as it is, so
// it may be written out on another goroutine.
func (t *Table) Rows() Rows {
	rows := Rows{
		LastEpoch: t.lastEpoch,
		Sessions:  make([]Row, 0, t.Len()),
		Names:     slices.SortedFunc(maps.Values(t.names), func(a, b Name) int { return cmp.Compare(a.Epoch, b.Epoch) }),
	}
	for _, epoch := range slices.Sorted(maps.Keys(t.byEpoch)) {
		row, _ := t.Row(epoch)
		rows.Sessions = append(rows.Sessions, row)
	}
	return rows
}

// Row returns one live session as [Table.Rows] would, for a store that writes only what has changed.
func (t *Table) Row(epoch uint64) (_ Row, ok bool) {
	if s := t.byEpoch[epoch]; s != nil {
		return Row{s.Session, s.window.Row()}, true
	}
	return Row{}, false
}

// NewTable is the inverse of [Table.Rows]. It refuses rows under which a command could run twice.
func NewTable(rows Rows) (*Table, error) {
	t := &Table{lastEpoch: rows.LastEpoch, names: make(map[string]Name, len(rows.Names))}
	for _, row := range rows.Sessions {
		if row.Epoch == 0 || row.Epoch > t.lastEpoch {
			return nil, fmt.Errorf("session: a row has epoch %d, and the last one given out is %d", row.Epoch, t.lastEpoch)
		}
		if t.byEpoch[row.Epoch] != nil || t.byID[row.ID] != nil {
			return nil, fmt.Errorf("session: the row with epoch %d has the epoch or the ID of another", row.Epoch)
		}
		t.put(&live{Session: row.Session, window: *dedup.NewWindow(row.Window)})
	}
	for _, name := range rows.Names {
		if name.Name == "" {
			return nil, errors.New("session: a row has an empty name")
		}
		t.names[name.Name] = name
	}
	return t, nil
}
