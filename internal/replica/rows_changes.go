package replica

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/raftonce/raftonce/internal/wire"
)

// All of the state but its keys lives in memory, on disk or not. Its rows are brought up to date
// only for a commit, so a reply that its client has collected by then is never written.

// changes says which rows are out of date, and what the others hold.
type changes struct {
	sessions map[uint64]bool // by epoch; a session's name counts as part of it
	names    map[string]bool

	written         map[uint64]sessionRows
	offers, effects span
	lanes           wire.LanesItem
}

// sessionRows is what has been written for a session.
type sessionRows struct {
	replies, events span
	subscription    uint64 // 0 for none
}

// span is the numbers of a queue's items, from the first up to but not including to.
type span struct{ from, to uint64 }

func spanOf(first uint64, items int) span { return span{first, first + uint64(items)} }

// gone returns what follows s once all of it has been taken.
func (s span) gone() span { return span{s.to, s.to} }

// track starts noting the changes of a state that has no rows yet.
func (s *state) track() {
	s.changed = &changes{sessions: map[uint64]bool{}, names: map[string]bool{}, written: map[uint64]sessionRows{}}
	s.timers.changed = map[uint64]*timer{}
	table := s.sessions.Rows()
	for _, row := range table.Sessions {
		s.changed.session(row.Epoch)
	}
	for _, name := range table.Names {
		s.changed.name(name.Name)
	}
	for _, timer := range s.timers.queue {
		s.timers.note(timer.Number, timer)
	}
	s.lanes.changedEffects, s.lanes.changedLinks = map[uint64]*wire.EffectItem{}, map[string]bool{}
	for _, l := range s.lanes.byAge {
		for _, effect := range l.effects {
			s.lanes.changedEffects[effect.Number] = effect
		}
	}
	for name := range s.lanes.links {
		s.lanes.noteLink(name)
	}
}

func (c *changes) session(epoch uint64) {
	if c != nil && epoch != 0 {
		c.sessions[epoch] = true
	}
}

func (c *changes) name(name string) {
	if c != nil && name != "" {
		c.names[name] = true
	}
}

// rowWriter takes what has changed.
type rowWriter interface {
	writeItem(key []byte, item wire.Item)
	delete(key []byte)
}

// writtenAlready is the rowWriter for a state that has just been read from its rows.
type writtenAlready struct{}

func (writtenAlready) writeItem([]byte, wire.Item) {}
func (writtenAlready) delete([]byte)               {}

// writeChanges brings the rows up to date, in the order of their keys, which suits a B-tree.
func (s *state) writeChanges(w rowWriter) {
	c, head := s.changed, s.progress().Head
	w.writeItem([]byte{wire.HeadRow}, &head)
	for _, epoch := range slices.Sorted(maps.Keys(c.sessions)) {
		s.writeSession(w, epoch)
	}
	for _, name := range slices.Sorted(maps.Keys(c.names)) {
		if key, item := wire.NamedKey(wire.NameRow, name), wire.NameItem(s.sessions.Name(name)); item.Name != "" {
			w.writeItem(key, &item)
		} else {
			w.delete(key)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(s.timers.changed)) {
		if key, timer := wire.NumberedKey([]byte{wire.TimerRow}, number), s.timers.changed[number]; timer != nil {
			w.writeItem(key, &timer.TimerItem)
		} else {
			w.delete(key)
		}
	}
	c.offers.moveTo(spanOf(s.offers.first, len(s.offers.waiting)), w, []byte{wire.OfferRow}, func(i uint64) wire.Item { return s.offers.waiting[i] })
	c.effects.moveTo(spanOf(s.EffectFloor+1, len(s.effects)), w, []byte{wire.EffectRow}, func(i uint64) wire.Item { return s.effects[i] })
	s.writeLanes(w)
	c.sessions, c.names, s.timers.changed = map[uint64]bool{}, map[string]bool{}, map[uint64]*timer{}
}

func (s *state) writeLanes(w rowWriter) {
	ls := &s.lanes
	if s.changed.lanes != ls.LanesItem {
		s.changed.lanes = ls.LanesItem
		w.writeItem([]byte{wire.LanesRow}, &ls.LanesItem)
	}
	for _, name := range slices.Sorted(maps.Keys(ls.changedLinks)) {
		if key, link := wire.NamedKey(wire.LinkRow, name), ls.links[name]; link != nil {
			w.writeItem(key, link)
		} else {
			w.delete(key)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(ls.changedEffects)) {
		if key, effect := wire.NumberedKey([]byte{wire.LaneEffectRow}, number), ls.changedEffects[number]; effect != nil {
			w.writeItem(key, (*wire.LaneEffectItem)(effect))
		} else {
			w.delete(key)
		}
	}
	ls.changedEffects, ls.changedLinks = map[uint64]*wire.EffectItem{}, map[string]bool{}
}

func (s *state) writeSession(w rowWriter, epoch uint64) {
	key := wire.NumberedKey([]byte{wire.SessionRow}, epoch)
	under := func(kind byte) []byte { return slices.Concat(key, []byte{kind}) }
	row, live := s.sessions.Row(epoch)
	has, known := s.changed.written[epoch]
	box := s.mailboxes.byEpoch[epoch]
	if has.subscription != 0 && (box == nil || box.Subscription != has.subscription) {
		w.delete(under(wire.MailboxRow))
		has.events.moveTo(has.events.gone(), w, under(wire.EventRow), nil)
		has.subscription, has.events = 0, span{}
	}
	if !live {
		if known {
			w.delete(key)
			has.replies.moveTo(has.replies.gone(), w, under(wire.ReplyRow), nil)
			delete(s.changed.written, epoch)
		}
		return
	}
	w.writeItem(key, itemOf(row))
	s.changed.name(row.Name)
	replies := row.Window.Replies
	has.replies.moveTo(spanOf(row.Window.Floor+1, len(replies)), w, under(wire.ReplyRow), func(i uint64) wire.Item { return &wire.ReplyItem{Reply: replies[i]} })
	if box != nil {
		w.writeItem(under(wire.MailboxRow), &box.MailboxItem)
		has.subscription = box.Subscription
		has.events.moveTo(spanOf(box.Floor+1, len(box.events)), w, under(wire.EventRow), func(i uint64) wire.Item { return &wire.EventItem{Event: box.events[i]} })
	}
	s.changed.written[epoch] = has
}

// moveTo makes the rows of a queue those of now. item counts from the first of these.
func (s *span) moveTo(now span, w rowWriter, prefix []byte, item func(i uint64) wire.Item) {
	for number := s.from; number < min(s.to, now.from); number++ {
		w.delete(wire.NumberedKey(prefix, number))
	}
	for number := max(s.to, now.from); number < now.to; number++ {
		w.writeItem(wire.NumberedKey(prefix, number), item(number-now.from))
	}
	*s = now
}

// readRows is the inverse of writeChanges. The state that it returns has no keys.
func readRows(r *rows, firstOffer uint64) (*state, error) {
	var l loader
	r.scan([]byte{wire.HeadRow}, wire.KeyOrderRow, func(key, value []byte) bool {
		item, err := wire.DecodeItem(bytes.Clone(value))
		if _, head := item.(*wire.Head); err == nil && head != (l.state == nil) {
			err = errors.New("the rows have one head, at their start")
		}
		if err == nil {
			err = l.add(item)
		}
		if err != nil {
			r.fail(fmt.Sprintf("row %q", key), err)
		}
		return true
	})
	if l.state == nil {
		r.fail("ScanRows", errors.New("it has not found the row that follows the first"))
	}
	if r.err != nil {
		return nil, r.err
	}
	s, err := l.finish()
	if err == nil {
		s.offers.first = firstOffer
		s.track()
		s.writeChanges(writtenAlready{})
	}
	return s, err
}
