package wire

import (
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// Format is the highest format that this release reads. A cluster's own is in its
	// Versions, and marks its entries. Format 2 tells nested groups' timers apart, and has lanes.
	Format = 2
	// Layout marks snapshots, backups and identities. Format 2 has not changed theirs,
	// so the first release's tool can still take a backup, unless that has items which it lacks.
	Layout = 1
)

// MaxRecords bounds the records of one entry.
const MaxRecords = 1 << 14

// ErrFormat means that something was stored in a format this release cannot read.
var ErrFormat = errors.New("unknown format version")

// CheckFormat returns an error unless version is from 1 to highest.
func CheckFormat(version, highest uint64) error {
	if version < 1 || version > highest {
		return fmt.Errorf("%w %d: this release reads up to version %d; run the release that wrote it, or a later one",
			ErrFormat, version, highest)
	}
	return nil
}

// Entry is the content of one raft log entry.
type Entry struct {
	Format  uint64        // as in the leader's Versions, where 0 stands for 1
	Wall    int64         // the leader's wall clock, in Unix nanoseconds
	Step    time.Duration // the leader's monotonic time since its previous entry, capped
	Table   uint64        // the leader's Head.Table
	Mark    Mark          // of the last entry that the leader had applied
	Records []Record
}

// Mark is a replica's running hash after an entry.
type Mark struct {
	Index uint64
	Hash  uint64
}

// Record is one item of an entry: one of the types in records.
type Record interface {
	value
	recordKind() uint8
}

// Settings holds everything configurable that affects replicated state. A
// leader whose own differ from the state's writes them.
type Settings struct {
	Cluster         [16]byte // zero in someone else's raft
	SessionTTL      time.Duration
	MaxSessions     int
	MaxMessageBytes int
	WindowCommands  int
	WindowBytes     int
	KeyRetention    time.Duration
	MaxKeys         int
	MaxKeyBytes     int
	MaxTimers       int
	MaxEventBytes   int
	MaxBacklogBytes int
}

// Tick expires what is overdue. It follows the renewals that the leader had.
type Tick struct{}

// Submit is a session's batch. With no commands it only renews the session and
// raises its floor.
type Submit struct {
	Session
	Batch
}

// Close ends a session at its client's request.
type Close struct {
	Session
}

// Direct is a command from the leader's own process. It has no session.
type Direct struct {
	Command
}

// Finished says that the effects through a number are done with.
type Finished struct {
	Through uint64
}

// Versions says that every member runs at least these. They never go down. A
// format above 1 may be written only after such a record.
type Versions struct {
	Format  uint64
	Service uint64
}

// Raises reports whether v says anything that agreed does not.
func (v Versions) Raises(agreed Versions) bool {
	return v.Format > max(agreed.Format, 1) || v.Service > agreed.Service
}

// Restore says that an operator has put an earlier state in place.
type Restore struct{}

// Evict ends a session for an operator, or deletes a name and ends its holder.
type Evict struct {
	Epoch uint64
	Name  string
}

func (*Open) recordKind() uint8      { return 1 }
func (*Resume) recordKind() uint8    { return 2 }
func (*Submit) recordKind() uint8    { return 3 }
func (*Close) recordKind() uint8     { return 5 }
func (*Settings) recordKind() uint8  { return 16 }
func (*Tick) recordKind() uint8      { return 17 }
func (*Direct) recordKind() uint8    { return 18 }
func (*Finished) recordKind() uint8  { return 19 }
func (*Versions) recordKind() uint8  { return 20 }
func (*Restore) recordKind() uint8   { return 21 }
func (*Evict) recordKind() uint8     { return 22 }
func (*Lanes) recordKind() uint8     { return 23 }
func (*Handled) recordKind() uint8   { return 24 }
func (*Bind) recordKind() uint8      { return 25 }
func (*ResetLink) recordKind() uint8 { return 26 }

func newRecord[T any, P interface {
	*T
	Record
}]() Record {
	return P(new(T))
}

var records = newFamily(Record.recordKind,
	newRecord[Open], newRecord[Resume], newRecord[Submit], newRecord[Close], newRecord[Settings], newRecord[Tick], newRecord[Direct],
	newRecord[Finished], newRecord[Versions], newRecord[Restore], newRecord[Evict],
	newRecord[Lanes], newRecord[Handled], newRecord[Bind], newRecord[ResetLink],
)

func (e *Entry) code(c *coder) {
	c.int(&e.Wall)
	c.duration(&e.Step)
	c.uint(&e.Table)
	c.uint(&e.Mark.Index)
	c.uint(&e.Mark.Hash)
	list(c, &e.Records, MaxRecords, func(r *Record) { records.code(c, r) })
}

func (r *Settings) code(c *coder) {
	c.id(&r.Cluster)
	c.duration(&r.SessionTTL)
	c.count(&r.MaxSessions)
	bounded(c, &r.MaxMessageBytes, MaxMessage)
	bounded(c, &r.WindowCommands, MaxWindow)
	c.count(&r.WindowBytes)
	c.duration(&r.KeyRetention)
	c.count(&r.MaxKeys)
	c.count(&r.MaxKeyBytes)
	c.count(&r.MaxTimers)
	c.count(&r.MaxEventBytes)
	c.count(&r.MaxBacklogBytes)
}

func (r *Submit) code(c *coder) {
	r.Session.code(c)
	// The first release could write numbers beyond the bound of a message.
	r.codeThrough(c, math.MaxUint64)
	if !c.decoding {
		r.Commands.check(c)
	}
}

func (v *Versions) code(c *coder) {
	c.uint(&v.Format)
	c.uint(&v.Service)
}

func (r *Evict) code(c *coder) {
	c.uint(&r.Epoch)
	c.string(&r.Name, MaxLabel)
}

func (*Restore) code(*coder)      {}
func (r *Finished) code(c *coder) { c.uint(&r.Through) }
func (*Tick) code(*coder)         {}
