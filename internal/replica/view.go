package replica

import (
	"io"
	"slices"

	"github.com/raftonce/raftonce/internal/dedup"
	"github.com/raftonce/raftonce/internal/session"
	"github.com/raftonce/raftonce/internal/wire"
)

// view is the library's state at one entry. Taking it copies little more than
// pointers; the encoding happens beside later entries.
type view struct {
	head     wire.Head
	sessions []sessionView
	names    []session.Name
	keys     []*dedup.Key
	timers   []*timer
	offers   []*wire.OfferItem
	effects  []*wire.EffectItem
}

type sessionView struct {
	item    wire.SessionItem
	replies [][]byte
	mailbox *mailbox // nil if it has none
}

func (s *state) view() *view {
	v := &view{
		head:     s.Head,
		sessions: make([]sessionView, s.sessions.Len()),
		names:    s.sessions.Names(),
		keys:     s.keys.All(),
		timers:   slices.Clone(s.timers.queue),
		offers:   slices.Clone(s.offers),
		effects:  slices.Clone(s.effects),
	}
	v.head.LastEpoch = s.sessions.LastEpoch()
	for i, live := range s.sessions.All() {
		v.sessions[i] = sessionView{
			item: wire.SessionItem{
				Session: wire.Session{ID: live.ID, Epoch: live.Epoch},
				Name:    live.Name,
				TTL:     live.TTL,
				Renewed: live.Renewed,
				Floor:   live.Window.Floor(),
			},
			replies: live.Window.Replies(),
		}
		if box := s.mailboxes[live.Epoch]; box != nil {
			v.sessions[i].mailbox = &mailbox{MailboxItem: box.MailboxItem, events: slices.Clone(box.events)}
		}
	}
	return v
}

func (v *view) write(to io.Writer) error {
	w := wire.NewItemWriter(to)
	w.Put(&v.head)
	for i := range v.sessions {
		v.sessions[i].write(w)
	}
	for i := range v.names {
		w.Put((*wire.NameItem)(&v.names[i]))
	}
	for _, key := range v.keys {
		w.Put((*wire.KeyItem)(key))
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
	return w.Close()
}

func (v *sessionView) write(w *wire.ItemWriter) {
	w.Put(&v.item)
	for _, reply := range v.replies {
		w.Put(&wire.ReplyItem{Reply: reply})
	}
	if v.mailbox != nil {
		w.Put(&v.mailbox.MailboxItem)
		for _, event := range v.mailbox.events {
			w.Put(&wire.EventItem{Event: event})
		}
	}
}
