package wire

import (
	"fmt"
	"math"
	"time"
)

// Item is one piece of the library's state in a snapshot. The first is a *Head.
type Item interface {
	value
	itemKind() uint8
}

// Head is the state that exists only once.
type Head struct {
	Settings      Settings
	Versions      Versions
	Table         uint64        // in a wrapper, the index of our first entry: it names these tables
	Index         uint64        // of the last entry applied
	Now           int64         // the log's time, in Unix nanoseconds
	Clock         time.Duration // the sum of all steps
	LastEpoch     uint64
	RestoredEpoch uint64 // sessions through this epoch are from before a restore
	LastTimer     uint64
	EffectFloor   uint64 // the effects through this number are done with
	Hash          uint64 // of every reply and emission so far
	Commands      uint64 // run
	Duplicates    uint64 // copies dropped
	Expiries      uint64 // of sessions
	Failures      uint64 // errors that had no caller to go to
}

// SessionItem is a live session. Its stored replies follow it, an item each.
type SessionItem struct {
	Session
	Name    string
	TTL     time.Duration
	Renewed time.Duration
	Floor   uint64
}

// ReplyItem is the next stored reply of the session before it.
type ReplyItem struct {
	Reply []byte
}

// OfferItem is a message that a service has offered.
type OfferItem struct {
	Service int // its position in the group
	Body    []byte
}

// KeyItem is an idempotency key.
type KeyItem struct {
	Name        string
	Fingerprint [16]byte
	Index       uint64
	Expires     time.Duration
	Reply       []byte
}

// MailboxItem is the subscription of the session before it. Its events follow.
type MailboxItem struct {
	EventFloor
	Overflowed bool
}

// EventItem is the next event of the mailbox before it.
type EventItem struct {
	Event []byte
}

// NameItem is a session name.
type NameItem struct {
	Name   string
	Epoch  uint64
	Cursor []byte
}

// TimerItem is a timer. They are stored in the order in which they will fire.
type TimerItem struct {
	At     int64
	Number uint64 // in the order scheduled
	Owner  Owner
	Key    string
	Body   []byte
}

// EffectItem is an effect that is not known to be done.
type EffectItem struct {
	Position        // Emitted is the log's time
	Lane     string // with one, it is stored as a LaneEffectItem
	Service  int
	Body     []byte
}

// CountsItem follows the head, in place of all other items, where those are among the rows of a
// service on disk. It needs format 2.
type CountsItem struct {
	Stub bool // the service's part is empty, and its state is in its database alone

	Sessions, Names, Keys, KeyBytes, Timers, Events, Effects, Offers int
}

// ID is unique to the effect. The number alone is not: another cluster, or this
// one after a restore, counts the same numbers, but at other times.
func (i *EffectItem) ID() string {
	if i.Lane != "" {
		return fmt.Sprintf("%016x-L%d", uint64(i.Emitted)^i.Era, i.Number)
	}
	return fmt.Sprintf("%016x-%d", uint64(i.Emitted), i.Number)
}

func (*Head) itemKind() uint8           { return 1 }
func (*SessionItem) itemKind() uint8    { return 2 }
func (*ReplyItem) itemKind() uint8      { return 3 }
func (*OfferItem) itemKind() uint8      { return 4 }
func (*KeyItem) itemKind() uint8        { return 5 }
func (*MailboxItem) itemKind() uint8    { return 6 }
func (*EventItem) itemKind() uint8      { return 7 }
func (*NameItem) itemKind() uint8       { return 8 }
func (*TimerItem) itemKind() uint8      { return 9 }
func (*EffectItem) itemKind() uint8     { return 10 }
func (*CountsItem) itemKind() uint8     { return 11 }
func (*LanesItem) itemKind() uint8      { return 12 }
func (*LinkItem) itemKind() uint8       { return 13 }
func (*LaneEffectItem) itemKind() uint8 { return 14 }

func newItem[T any, P interface {
	*T
	Item
}]() Item {
	return P(new(T))
}

var items = newFamily(Item.itemKind,
	newItem[Head], newItem[SessionItem], newItem[ReplyItem], newItem[OfferItem], newItem[KeyItem],
	newItem[MailboxItem], newItem[EventItem], newItem[NameItem], newItem[TimerItem], newItem[EffectItem], newItem[CountsItem],
	newItem[LanesItem], newItem[LinkItem], newItem[LaneEffectItem],
)

func (i *Head) code(c *coder) {
	i.Settings.code(c)
	i.Versions.code(c)
	c.uint(&i.Table)
	c.uint(&i.Index)
	c.int(&i.Now)
	c.duration(&i.Clock)
	c.uint(&i.LastEpoch)
	c.uint(&i.RestoredEpoch)
	c.uint(&i.LastTimer)
	c.uint(&i.EffectFloor)
	c.uint(&i.Hash)
	c.uint(&i.Commands)
	c.uint(&i.Duplicates)
	c.uint(&i.Expiries)
	c.uint(&i.Failures)
}

func (i *SessionItem) code(c *coder) {
	i.Session.code(c)
	c.string(&i.Name, MaxLabel)
	c.duration(&i.TTL)
	c.duration(&i.Renewed)
	c.uint(&i.Floor)
}

func (i *ReplyItem) code(c *coder) { c.bytes(&i.Reply, maxReply) }

func (i *OfferItem) code(c *coder) {
	c.count(&i.Service)
	c.bytes(&i.Body, MaxMessage)
}

func (i *KeyItem) code(c *coder) {
	c.string(&i.Name, MaxLabel)
	c.id(&i.Fingerprint)
	c.uint(&i.Index)
	c.duration(&i.Expires)
	c.bytes(&i.Reply, maxReply)
}

func (i *MailboxItem) code(c *coder) {
	i.EventFloor.code(c)
	c.bool(&i.Overflowed)
}

func (i *EventItem) code(c *coder) { c.bytes(&i.Event, MaxMessage) }

func (i *NameItem) code(c *coder) {
	c.string(&i.Name, MaxLabel)
	c.uint(&i.Epoch)
	c.bytes(&i.Cursor, MaxCursor)
}

func (i *TimerItem) code(c *coder) {
	c.int(&i.At)
	c.uint(&i.Number)
	bounded(c, &i.Owner, math.MaxInt64)
	c.string(&i.Key, MaxLabel)
	c.bytes(&i.Body, MaxMessage)
}

func (i *EffectItem) code(c *coder) {
	c.uint(&i.Number)
	c.int(&i.Emitted)
	c.count(&i.Service)
	c.bytes(&i.Body, MaxMessage)
}

func (i *CountsItem) code(c *coder) {
	c.bool(&i.Stub)
	for _, count := range []*int{&i.Sessions, &i.Names, &i.Keys, &i.KeyBytes, &i.Timers, &i.Events, &i.Effects, &i.Offers} {
		c.count(count)
	}
}
