package wire

import (
	"fmt"
	"math"
)

// This file has what format 2 adds for lanes and links. A cluster that uses neither writes none of it.

const (
	// LaneFormat is the first format that has lanes, reports and links.
	LaneFormat = 2
	// MaxLinks bounds the links of one configuration.
	MaxLinks = 1024
	// MaxEras bounds those that a link's cursor remembers.
	MaxEras = 16
)

// Position identifies an effect of a lane. Its number alone does not: a restore gives numbers out again.
type Position struct {
	Era     uint64 // is drawn anew after a restore; 0 for an effect with no lane
	Number  uint64
	Emitted int64 // tells two apart where nobody knew of a restore, and the era stayed
}

func (p *Position) code(c *coder) {
	c.uint(&p.Era)
	c.uint(&p.Number)
	c.int(&p.Emitted)
}

// LaneSettings is to lanes what Settings is to the rest. The zero value stands for the defaults, and no links.
type LaneSettings struct {
	MaxBytes, MaxTotalBytes int
	Links                   uint64 // a hash of their lanes
}

func (s *LaneSettings) code(c *coder) {
	c.count(&s.MaxBytes)
	c.count(&s.MaxTotalBytes)
	c.uint(&s.Links)
}

// Lanes is written by a leader whose LaneSettings differ from the state's. It marks the lanes of its links.
type Lanes struct {
	LaneSettings
	Mark []string
	Seed uint64 // random; a link that is new gets its Sender from it
}

func (r *Lanes) code(c *coder) {
	r.LaneSettings.code(c)
	list(c, &r.Mark, MaxLinks, func(lane *string) { c.string(lane, MaxLabel) })
	c.uint(&r.Seed)
}

// Handled takes an effect out of its lane, with all before it. It does nothing unless that effect is waiting.
type Handled struct {
	Lane string // empty for the effects that have none
	Position
	// Floor is the lane's, as the record's author knew it. It does nothing either if an effect through
	// that number waits: a Restore has then overtaken the record, and that effect may owe a report.
	Floor   uint64
	Outcome Outcome
	Report  []byte // only if Reported
}

// InFormat returns the record as a log of that format takes it. One that has no lanes has no reports either.
func (r *Handled) InFormat(format uint64) Record {
	if r.Lane == "" && format < LaneFormat {
		return &Finished{Through: r.Number}
	}
	return r
}

// Outcome is why an effect leaves its lane.
type Outcome uint8

// The values are stored: new ones go last.
const (
	Done        Outcome = iota // its handler has succeeded, or an operator has skipped it
	Reported                   // its handler has succeeded, and has a command for the service
	Delivered                  // the receiver of its link has applied it
	lastOutcome = iota - 1
)

func (r *Handled) code(c *coder) {
	c.string(&r.Lane, MaxLabel)
	r.Position.code(c)
	c.uint(&r.Floor)
	if bounded(c, &r.Outcome, lastOutcome); r.Outcome == Reported {
		c.bytes(&r.Report, MaxMessage)
	}
}

// Bind says where a link has found its receiver.
type Bind struct {
	Lane      string
	Receiver  uint64
	Delivered Position
	Ahead     bool // it has messages that this history never emitted
}

func (r *Bind) code(c *coder) {
	c.string(&r.Lane, MaxLabel)
	c.uint(&r.Receiver)
	r.Delivered.code(c)
	c.bool(&r.Ahead)
}

// ResetLink is an operator's answer to a link's problem.
type ResetLink struct {
	Lane string
	How  Reset
}

// Reset is how much of a link is forgotten.
type Reset uint8

// The values are stored: new ones go last.
const (
	ForgetAhead    Reset = iota // that its receiver was ahead
	ForgetPosition              // that too, and what its receiver has had
	ForgetReceiver              // those too, and which receiver it has
	ForgetLink                  // that its lane is a link's, unless effects wait there
	lastReset      = iota - 1
)

func (r *ResetLink) code(c *coder) {
	c.string(&r.Lane, MaxLabel)
	bounded(c, &r.How, lastReset)
}

// LanesItem is the state that all lanes share.
type LanesItem struct {
	Settings LaneSettings
	Era      uint64 // 0 until an effect needs one
	Last     uint64 // the highest number given out
}

func (i *LanesItem) code(c *coder) {
	i.Settings.code(c)
	c.uint(&i.Era)
	c.uint(&i.Last)
}

// LinkItem marks a lane as a link's.
type LinkItem struct {
	Lane             string
	Sender, Receiver uint64   // as in its cursor; Receiver is 0 until the link is bound
	Delivered        Position // the last that the receiver is known to have
	Left             Position // the last to leave the lane, which may have been skipped
	Ahead            bool     // as in Bind, until an operator has seen it
	Accepts          bool     // an operator has said to go on from wherever the receiver is
}

func (i *LinkItem) code(c *coder) {
	c.string(&i.Lane, MaxLabel)
	c.uint(&i.Sender)
	c.uint(&i.Receiver)
	i.Delivered.code(c)
	i.Left.code(c)
	c.bool(&i.Ahead)
	c.bool(&i.Accepts)
}

// LaneEffectItem is an EffectItem that has a lane. They are stored by number.
type LaneEffectItem EffectItem

func (i *LaneEffectItem) code(c *coder) {
	c.string(&i.Lane, MaxLabel)
	c.uint(&i.Era)
	(*EffectItem)(i).code(c)
	c.require(i.Lane != "", "a lane has no name")
}

// LinkCursor is the cursor of a link's session: what a receiver has had from one sender.
type LinkCursor struct {
	// Sender stands for one lane of one cluster, and Receiver for the cluster that has the cursor.
	// Both are random, and both outlast a restore.
	Sender, Receiver uint64
	// Eras has the last effect from each, in the order in which those arrived.
	Eras []Position
}

// linkMagic starts a LinkCursor, so that an ordinary client's is not taken for one.
const linkMagic = 0xc1

func (l *LinkCursor) code(c *coder) {
	magic := uint8(linkMagic)
	bounded(c, &magic, math.MaxUint8)
	c.require(magic == linkMagic, "not a link's cursor")
	c.uint(&l.Sender)
	c.uint(&l.Receiver)
	list(c, &l.Eras, MaxEras, func(p *Position) { p.code(c) })
}

// Append appends the cursor's encoding to buf.
func (l *LinkCursor) Append(buf []byte) []byte {
	c := coder{buf: buf}
	l.code(&c)
	return c.buf
}

// DecodeLinkCursor is the inverse of [LinkCursor.Append].
func DecodeLinkCursor(b []byte) (l LinkCursor, _ error) {
	err := decode(b, &l)
	return l, err
}

// NeedsLaneFormat returns the error of something that is asked for too early.
func NeedsLaneFormat(what string) error {
	return fmt.Errorf("%s needs format %d: every member must run this release, and on a raft of your own, call Node.Upgrade", what, LaneFormat)
}
