package replica

import (
	"hash/crc32"
	"iter"
	"math"
	"math/bits"
	"time"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

// state is what the library replicates. All of it is in a snapshot. What the
// queues point to is never modified, so a snapshot may share it.
type state struct {
	wire.Head // its LastEpoch is current only in a snapshot

	sessions   *session.Table
	keys       keyTable
	timers     timers
	mailboxes  mailboxes
	offers     offers
	effects    []*wire.EffectItem // numbered from EffectFloor+1
	effectCost int
	lanes      lanes

	changed *changes // nil unless the state is kept in rows
}

// keyTable is a dedup.Keys, or the like on disk.
type keyTable interface {
	Do(key dedup.Key, bound dedup.Bound, run func() (reply []byte, keep bool)) (dedup.Key, dedup.Verdict)
	Has(name string) bool
	Expire(now time.Duration)
	SizeBy(dedup.Size)
	Len() int
	Bytes() int
	All() iter.Seq[dedup.Key]
}

func newState(head wire.Head) *state {
	return &state{Head: head, sessions: new(session.Table), keys: new(dedup.Keys), mailboxes: mailboxes{byEpoch: map[uint64]*mailbox{}}}
}

func (s *state) keyBound() dedup.Bound {
	return dedup.Bound{Replies: s.Settings.MaxKeys, Bytes: s.Settings.MaxKeyBytes}
}

// Progress is a summary of the state.
type Progress struct {
	wire.Head
	Sessions int
	Keys     int
	KeyBytes int
	Names    int
	Timers   int
	Events   int
	Effects  int // in lanes too
	Offers   int
	Backlog  int   // in bytes, with itemCost for each item
	Due      int64 // when an entry would next deliver an offer or a timer

	Plain        Extent // the effects that have no lane
	OldestEffect int64  // when that was emitted, or 0
	HoldsBack    bool   // so many effects wait that nothing is delivered

	Lanes, LaneBytes, MaxLaneBytes int // of all together
	LaneSettings                   wire.LaneSettings
}

func (s *state) progress() Progress {
	head := s.Head
	head.LastEpoch = s.sessions.LastEpoch()
	_, maxLaneBytes := s.laneLimits()
	return Progress{
		Head:     head,
		Sessions: s.sessions.Len(),
		Keys:     s.keys.Len(),
		KeyBytes: s.keys.Bytes(),
		Names:    s.sessions.NameCount(),
		Timers:   len(s.timers.byKey),
		Events:   s.mailboxes.events,
		Effects:  len(s.effects) + s.lanes.effects,
		Offers:   len(s.offers.waiting),
		Backlog:  s.offers.cost + s.effectCost,
		Due:      s.due(),

		Plain: s.extent(""), OldestEffect: s.oldestEffect(), HoldsBack: s.holdsDeliveries(),
		Lanes: len(s.lanes.byName), LaneBytes: s.lanes.cost, MaxLaneBytes: maxLaneBytes, LaneSettings: s.lanes.Settings,
	}
}

func (s *state) due() int64 {
	switch {
	case s.holdsDeliveries():
		return math.MaxInt64
	case len(s.offers.waiting) > 0:
		return s.Now
	}
	return s.timers.next()
}

// itemCost is what an item counts for beyond its bytes, so that one bound in
// bytes also limits the number of small items.
const itemCost = 64

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// What the running hash tells apart.
const (
	hashReply = iota + 1
	hashOffer
	hashTimer
	hashCancel
	hashEvent
	hashEffect
	hashLane
	hashWorded
	hashUnknown
)

// mix adds a reply or an emission to the running hash, by which replicas that
// have come to differ can be told. It need not stand up to an adversary.
func (s *state) mix(kind uint64, b []byte) {
	s.mixNumber(kind<<56 ^ uint64(len(b))<<32 ^ uint64(crc32.Checksum(b, castagnoli)))
}

func (s *state) mixNumber(n uint64) {
	s.Hash = bits.RotateLeft64((s.Hash^n)*0x9e3779b97f4a7c15, 29)
}
