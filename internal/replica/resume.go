package replica

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// A database may lie anywhere, so no advice can say where; and it may be the best copy, so none destroys it.
const (
	checkDatabase = "check that this is the database that the node ran with"
	rejoinWithout = "if that is lost, move the database and the node's data directory aside, and start with empty ones to rejoin, or restore a backup"
)

// IsDurable reports whether the machine keeps its state on disk.
func (m *Machine) IsDurable() bool { return m.db != nil }

// Occasion is why a machine resumes.
type Occasion int

// The occasions.
const (
	Starting Occasion = iota
	// Adopting is Starting, for an FSM that has so far kept its state on disk by itself. A
	// database that has never had our rows then counts as up to date.
	Adopting
	// Recovering is for raft.RecoverCluster, which applies entries that may never commit.
	Recovering
)

// Resume reads a Durable's rows, and restores a snapshot if they are not fit to go on from. Call
// it before raft starts, and tell raft to restore none itself. It does nothing for other machines.
func (m *Machine) Resume(stores *storage.Guarded, occasion Occasion) error {
	if m.db == nil {
		return nil
	}
	m.db.stores, m.db.recovering = stores, occasion == Recovering
	err := m.resume(func() (*state, error) {
		r := resumption{Machine: m, occasion: occasion}
		if err := r.examine(); err != nil {
			return nil, err
		}
		return r.choose()
	})
	if err == nil {
		err = stores.Note(func(n *storage.Notes) { n.Claimed, n.Recovering = true, n.Recovering && m.db.recovering })
	}
	if err != nil {
		return errors.Join(err, m.Close())
	}
	return nil
}

// ResumeAlone is Resume for a machine with no raft, which starts with no rows, and commits only for a snapshot.
func (m *Machine) ResumeAlone() error {
	if m.db == nil {
		return nil
	}
	return m.resume(func() (*state, error) { return m.db.take(newState(wire.Head{})), nil })
}

func (m *Machine) resume(find func() (*state, error)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.change(func() error {
		s, err := find()
		if err = cmp.Or(m.db.rows.err, err); err != nil {
			return err
		}
		m.take(s)
		m.db.rows.delete([]byte{wire.RestoringRow}) // left by one that failed
		m.db.skipThrough, m.db.open, m.db.dirty = m.db.place.Applied, true, true
		return m.db.commit(s)
	}, func(err error) error { return m.fail(fmt.Errorf("its database: %w", err)) })
}

// resumption is what a start knows of the database and the stores.
type resumption struct {
	*Machine
	occasion Occasion

	notes    storage.Notes
	snapshot raft.SnapshotMeta // the newest
	last     uint64            // entry that the stores have
	found    bool              // the database has rows
	own      bool              // and they are of these stores
}

func (r *resumption) examine() error {
	stores := r.db.stores
	// The stores get their name first. After a crash, rows with a name that no store has would be foreign.
	noteErr := stores.Note(func(n *storage.Notes) { n.Owner = cmp.Or(n.Owner, uuid.New()) })
	notes, notesErr := stores.Notes()
	snapshot, snapshotErr := stores.Newest()
	last, lastErr := stores.Log.LastIndex()
	r.notes, r.snapshot, r.last, r.db.owner = notes, snapshot, max(last, snapshot.Index), notes.Owner
	r.found = r.db.readPlace()
	r.own = r.found && r.db.place.Owner == notes.Owner
	return cmp.Or(noteErr, notesErr, snapshotErr, lastErr, r.db.rows.err)
}

func (r *resumption) choose() (*state, error) {
	db, applied := r.db, r.db.place.Applied
	switch {
	case r.halfRecovered():
	case r.own && applied > r.last:
		return nil, fmt.Errorf("it has entry %d, and the log ends at %d; check that the log is the one that the node ran with, and no older copy; %s", applied, r.last, rejoinWithout)
	case r.own && r.reachesSnapshot(applied):
		if r.snapshot.Index > 0 {
			r.noteRestore() // the state is as good as that snapshot's
		}
		return db.load()
	case r.occasion == Adopting && !r.notes.Claimed && !r.hasTables() && (!r.found || r.own || r.snapshot.Index > 0):
		s := db.take(newState(wire.Head{}))
		db.place.Applied = r.snapshot.Index
		return s, nil
	case !r.found && r.snapshot.Index == 0:
		r.warnOfRebuilding("the log")
		return db.take(newState(wire.Head{})), nil
	}
	return r.restore()
}

func (r *resumption) halfRecovered() bool {
	return r.own && r.notes.Recovering && r.occasion != Recovering
}

// reachesSnapshot reports whether a state with that entry has all that the snapshot has.
func (r *resumption) reachesSnapshot(applied uint64) bool {
	return applied >= r.snapshot.Index || (applied == r.notes.From && r.notes.To >= r.snapshot.Index)
}

// hasTables is false for rows that have come with a snapshot, to a node that had no wrapper yet.
func (r *resumption) hasTables() bool {
	head, err := wire.DecodeItem(r.db.rows.get([]byte{wire.HeadRow}))
	item, ok := head.(*wire.Head)
	return r.found && (err != nil || !ok || item.Index != 0)
}

func (r *resumption) restore() (*state, error) {
	var (
		content io.ReadCloser
		err     error
	)
	if r.snapshot.Index > 0 {
		content, err = r.db.stores.OpenNewest()
	}
	if err != nil {
		return nil, fmt.Errorf("%s, and snapshot %q does not open: %w; %s", r.unfit(), r.snapshot.ID, err, storage.WayOut)
	}
	if content == nil && r.halfRecovered() {
		return nil, errors.New("a call of RecoverCluster has not ended, and has left it with entries that may never commit; call that again; " + rejoinWithout)
	}
	if content == nil {
		return nil, errors.New(r.unfit() + "; " + checkDatabase + "; " + rejoinWithout)
	}
	defer func() { _ = content.Close() }()
	r.warnOfRebuilding("a snapshot")
	r.noteRestore()
	s, err := r.adapter.restore(asRaftGivesIt{content})
	if errors.Is(err, wire.ErrMalformed) {
		err = fmt.Errorf("%w; %s", err, storage.WayOut)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot restore snapshot %q: %w", r.snapshot.ID, err)
	}
	if had := r.db.restored; r.own && had.Owner == r.notes.Owner && !r.reachesSnapshot(had.Applied) && s.Table != 0 {
		r.log.Error("this node's snapshot has its own rows, of an earlier entry; unless that is from an operator's Restore, "+
			"raft.RecoverCluster has run with the bare FSM, and retries may have run twice; "+
			"recover a copy of the earlier stores and database with raftonce.RecoverCluster", "snapshot", r.snapshot.Index, "rows", had.Applied)
	}
	return s, nil
}

// unfit says why the machine cannot go on from its rows.
func (r *resumption) unfit() string {
	switch {
	case !r.found:
		return fmt.Sprintf("it is missing or empty, and the log goes on from a snapshot of entry %d", r.snapshot.Index)
	case !r.own:
		return "it belongs to another node or cluster, or to an earlier data directory of this node"
	}
	return fmt.Sprintf("it is older than the log: it has entry %d, and the log goes on from a snapshot of entry %d", r.db.place.Applied, r.snapshot.Index)
}

func (r *resumption) warnOfRebuilding(from string) {
	if r.notes.Claimed && r.last > 0 {
		r.log.Warn("the database is missing, behind or another node's; rebuilding it from "+from, "snapshot", r.snapshot.Index)
	}
}

// asRaftGivesIt is a raft.ReadCloserWrapper.
type asRaftGivesIt struct{ io.ReadCloser }

func (r asRaftGivesIt) WrappedReadCloser() io.ReadCloser { return r.ReadCloser }

// commit needs the machine's lock, and a database.
func (m *Machine) commit() error {
	return m.change(func() error {
		if err := m.db.checkOpen(); err != nil {
			return err
		}
		m.at = m.db.place.Applied
		m.applying.Begin()
		defer m.applying.End()
		return m.db.commit(m.judge.state)
	}, m.stopAtEntry)
}

func (m *Machine) commitIfOpen() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.db.isOpen() {
		_ = m.commit() // the machine keeps the error
	}
}

// Close commits a database, and never uses it again. It does nothing for other machines.
func (m *Machine) Close() (err error) {
	if m.db == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.db.isOpen() && m.Err() == nil {
		err = m.commit()
	}
	m.db.stopAlarm()
	m.db.open = false
	return err
}
