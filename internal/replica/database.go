package replica

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// A service's database is committed this long after its first change, or once so many bytes of
// log have applied. No ack waits for that: what a crash loses is replayed from the log.
const (
	commitAfter = 100 * time.Millisecond
	commitBytes = 4 << 20
)

// mendDatabase ends the error of a machine that has stopped with its state on disk.
const mendDatabase = "its database has all that was committed before, so if the disk is at fault, " +
	"free some space or mend it, and start the node again"

var errNotResumed = errors.New("a Durable keeps its state on disk, so it needs raftonce.Start or raftonce.NewRaft, which look at its rows before raft starts")

// database is the Durable in which a machine keeps its state, in one transaction with the
// user's. The machine's lock guards it.
type database struct {
	rows  rows
	place wire.Place
	keys  diskKeys

	// These are set by resume.
	stores      *storage.Guarded // nil for a machine with no raft
	owner       [16]byte
	skipThrough uint64 // the entries that the database had then
	open        bool
	recovering  bool

	restored wire.Place // as the last snapshot had it

	dirty    bool        // an entry has applied since the last commit
	logBytes int64       // the machine's, at the last commit
	alarm    *time.Timer // calls for a commit; nil while none is due
	onAlarm  func()
}

func newDatabase(durable Durable) *database {
	d := &database{rows: rows{durable: durable}}
	d.keys = diskKeys{rows: &d.rows, place: &d.place}
	return d
}

// The next three may be called on a nil database, which is that of a machine in memory.

func (d *database) isOpen() bool { return d != nil && d.open }

func (d *database) checkOpen() error {
	if d != nil && !d.open {
		return errNotResumed
	}
	return nil
}

// has reports whether the database had an entry when the node started.
func (d *database) has(index uint64) bool { return d != nil && index <= d.skipThrough }

// applied is told that the entries through last have applied. It commits them if they must be
// on disk at once, or are large.
func (d *database) applied(s *state, last uint64, logBytes int64, atOnce bool) error {
	if d.has(last) || d.rows.err != nil {
		return d.rows.err
	}
	d.place.Applied, d.dirty = last, true
	if atOnce || logBytes-d.logBytes >= commitBytes {
		d.logBytes = logBytes
		return d.commit(s)
	}
	d.setAlarm()
	return nil
}

func (d *database) setAlarm() {
	if d.alarm == nil && d.stores != nil {
		d.alarm = time.AfterFunc(commitAfter, d.onAlarm)
	}
}

func (d *database) stopAlarm() {
	if d.alarm != nil {
		d.alarm.Stop()
		d.alarm = nil
	}
}

// commit writes our rows, and commits them together with the user's state. It is the one
// place where either reaches the disk, but for a restore.
func (d *database) commit(s *state) error {
	d.stopAlarm()
	if d.dirty || !d.keys.swept() {
		d.keys.sweep()
		s.writeChanges(&d.rows)
		d.place.Owner, d.place.FirstOffer = d.owner, s.offers.first
		d.rows.write([]byte{wire.PlaceRow}, &d.place)
		d.dirty = false
	}
	err := d.rows.commit()
	if err == nil && !d.keys.swept() {
		d.setAlarm()
	}
	return err
}

// readPlace reports whether the database has any rows of ours.
func (d *database) readPlace() (found bool) {
	d.place = wire.Place{}
	return d.rows.read([]byte{wire.PlaceRow}, &d.place)
}

// load returns the state that the rows hold. readPlace must have found them.
func (d *database) load() (*state, error) {
	s, err := readRows(&d.rows, d.place.FirstOffer)
	if err == nil {
		s.keys, d.keys.size = &d.keys, s.replySize()
	}
	return s, err
}

// take replaces the rows with a state that is in memory, and returns that.
func (d *database) take(s *state) *state {
	d.rows.clear()
	d.place = wire.Place{}
	keys := slices.Collect(s.keys.All())
	s.keys, d.keys.size = &d.keys, s.replySize()
	// All in the order of the rows' keys: Bolt takes quadratic time over any other, within one transaction.
	s.track()
	s.writeChanges(&d.rows)
	d.keys.store(keys...)
	return s
}

// restore has the user replace the database. If the snapshot has the library's state outside
// its rows, then replace returns that.
//
// Until the commit at its end, the rows are another node's, or too old. A start finds that, and restores again.
func (d *database) restore(replace func() (given *state, _ error)) (s *state, _ error) {
	restoring := []byte{wire.RestoringRow}
	d.rows.put(restoring, []byte{1})
	if err := d.rows.commit(); err != nil {
		return nil, err
	}
	given, err := replace()
	if err != nil {
		return nil, err
	}
	switch {
	case given != nil:
		s = d.take(given)
	case d.rows.get(restoring) != nil:
		err = errors.New("the Durable's Restore has left its rows as they were; it must replace them with those of the snapshot")
	case d.readPlace():
		s, err = d.load()
	default:
		s = d.take(newState(wire.Head{}))
	}
	if err = cmp.Or(err, d.rows.err); err != nil {
		return nil, err
	}
	d.restored = d.place
	// The snapshot's own rows count another log if it is from an operator.
	d.place.Applied, d.skipThrough, d.dirty = s.Index, 0, true
	if d.stores != nil {
		newest, err := d.stores.Newest()
		if d.place.Applied = newest.Index; err != nil {
			return nil, err
		}
	}
	return s, nil
}

// covering returns what a snapshot that is taken now must do before it is written.
func (d *database) covering(whole bool) func(raft.SnapshotSink) error {
	applied := d.place.Applied
	return func(to raft.SnapshotSink) error {
		switch index, known := storage.TakeOwn(to); {
		case !known || applied == index:
		case applied < index:
			return d.stores.Note(func(n *storage.Notes) { n.From, n.To = applied, index })
		case whole: // whoever restored it would apply the entries between a second time
			return fmt.Errorf("the database has entry %d, and raft has replayed its log only up to %d so far", applied, index)
		}
		return nil
	}
}
