package replica

import (
	"bytes"
	"cmp"
	"io"
	"iter"
	"slices"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

// view is the library's state at one entry. Taking it copies little more than
// pointers; the encoding happens beside later entries.
type view struct {
	head      wire.Head
	table     session.Rows
	mailboxes map[uint64]mailbox // by epoch
	keys      iter.Seq[dedup.Key]
	timers    []*timer
	offers    []*wire.OfferItem
	effects   []*wire.EffectItem
	lanes     wire.LanesItem
	links     []*wire.LinkItem
	laned     []*wire.EffectItem
}

func (s *state) view() *view {
	v := &view{
		head:      s.Head,
		table:     s.sessions.Rows(),
		mailboxes: make(map[uint64]mailbox, len(s.mailboxes.byEpoch)),
		keys:      s.keys.All(),
		timers:    slices.Clone(s.timers.queue),
		offers:    slices.Clone(s.offers.waiting),
		effects:   slices.Clone(s.effects),
		lanes:     s.lanes.LanesItem,
		links:     s.lanes.sortedLinks(),
		laned:     make([]*wire.EffectItem, 0, s.lanes.effects),
	}
	for _, l := range s.lanes.byAge {
		v.laned = append(v.laned, l.effects...)
	}
	v.head.LastEpoch = v.table.LastEpoch
	for epoch, box := range s.mailboxes.byEpoch {
		v.mailboxes[epoch] = mailbox{MailboxItem: box.MailboxItem, events: slices.Clone(box.events)}
	}
	return v
}

func (v *view) write(to io.Writer) error {
	w := wire.NewItemWriter(to)
	w.Put(&v.head)
	for _, row := range v.table.Sessions {
		v.writeSession(w, row)
	}
	for i := range v.table.Names {
		w.Put((*wire.NameItem)(&v.table.Names[i]))
	}
	item := new(wire.KeyItem) // one for all, since there may be millions
	for key := range v.keys {
		*item = wire.KeyItem(key)
		w.Put(item)
	}
	// A heap's layout depends on its history, and equal states must give equal bytes.
	slices.SortFunc(v.timers, compareTimers)
	for _, timer := range v.timers {
		w.Put(&timer.TimerItem)
	}
	for _, offer := range v.offers {
		w.Put(offer)
	}
	for _, effect := range v.effects {
		w.Put(effect)
	}
	v.writeLanes(w)
	return w.Close()
}

func (v *view) writeLanes(w *wire.ItemWriter) {
	if v.lanes != (wire.LanesItem{}) {
		w.Put(&v.lanes)
	}
	for _, link := range v.links {
		w.Put(link)
	}
	slices.SortFunc(v.laned, func(a, b *wire.EffectItem) int { return cmp.Compare(a.Number, b.Number) })
	for _, effect := range v.laned {
		w.Put((*wire.LaneEffectItem)(effect))
	}
}

func (v *view) writeSession(w *wire.ItemWriter, row session.Row) {
	w.Put(itemOf(row))
	for _, reply := range row.Window.Replies {
		w.Put(&wire.ReplyItem{Reply: reply})
	}
	if box, subscribed := v.mailboxes[row.Epoch]; subscribed {
		w.Put(&box.MailboxItem)
		for _, event := range box.events {
			w.Put(&wire.EventItem{Event: event})
		}
	}
}

func itemOf(row session.Row) *wire.SessionItem {
	return &wire.SessionItem{
		Session: wire.Session{ID: row.ID, Epoch: row.Epoch}, Name: row.Name, TTL: row.TTL, Renewed: row.Renewed, Floor: row.Window.Floor,
	}
}

// summary stands in for a view where the library's state is among a service's rows.
type summary struct {
	head   wire.Head
	counts wire.CountsItem
}

func (s *state) summary(stub bool) *summary {
	p := s.progress()
	return &summary{p.Head, wire.CountsItem{
		Stub: stub, Sessions: p.Sessions, Names: p.Names, Keys: p.Keys, KeyBytes: p.KeyBytes,
		Timers: p.Timers, Events: p.Events, Effects: p.Effects, Offers: p.Offers,
	}}
}

func (s *summary) write(to io.Writer) error {
	w := wire.NewItemWriter(to)
	w.Put(&s.head)
	w.Put(&s.counts)
	return w.Close()
}

// EmptyTables returns what a wrapper could put before a plain snapshot, and change nothing by it.
func EmptyTables() []byte {
	var b bytes.Buffer
	_ = newState(wire.Head{}).view().write(&b) // a buffer takes it
	return b.Bytes()
}
