package replica

import (
	"bytes"
	"slices"

	"github.com/raftonce/raftonce/internal/fifo"
	"github.com/raftonce/raftonce/internal/wire"
)

// mailbox holds the events of one subscription until its client has them.
type mailbox struct {
	wire.MailboxItem
	events [][]byte // numbered from Floor+1
	cost   int
	noted  uint64 // the latest entry whose Result lists this mailbox; not replicated
}

func (s *state) subscribe(epoch uint64, item wire.MailboxItem) *mailbox {
	s.unsubscribe(epoch)
	box := &mailbox{MailboxItem: item}
	s.mailboxes[epoch] = box
	return box
}

func (s *state) unsubscribe(epoch uint64) {
	if box := s.mailboxes[epoch]; box != nil {
		s.events -= len(box.events)
		delete(s.mailboxes, epoch)
	}
}

func (s *state) queueEvent(box *mailbox, event []byte) {
	box.events = append(box.events, event)
	box.cost += itemCost + len(event)
	s.events++
}

// collectEvents frees the events that clients say they have. It comes first in an
// entry, or what that delivers would be counted on top of events long received.
func (s *state) collectEvents(records []wire.Record) {
	for _, record := range records {
		r, ok := record.(*wire.Submit)
		if !ok {
			continue
		}
		box := s.mailboxes[r.Epoch]
		if box == nil || box.Subscription != r.Events.Subscription || s.sessions.Get(r.Epoch).ID != r.ID {
			continue
		}
		for ; box.Floor < r.Events.Floor && len(box.events) > 0; box.Floor++ {
			box.cost -= itemCost + len(fifo.Pop(&box.events))
			s.events--
		}
	}
}

// Send queues an event for a session, and reports whether it did.
func (c *Call) Send(epoch uint64, event []byte) bool {
	s := c.state
	s.mix(hashEvent, event)
	s.mixNumber(epoch)
	box := s.mailboxes[epoch]
	if !c.fits("an event", len(event), s.Settings.MaxMessageBytes) || box == nil || box.Overflowed {
		return false
	}
	if box.noted != s.Index {
		box.noted = s.Index
		c.result.Mail = append(c.result.Mail, epoch)
	}
	// What is queued is still delivered, and then the client hears of the overflow.
	if box.Overflowed = box.cost >= s.Settings.MaxEventBytes; box.Overflowed {
		return false
	}
	s.queueEvent(box, bytes.Clone(event))
	return true
}

// Events returns one frame's worth of a session's events, those after the given
// place if that is in its current subscription. It returns nil if it has none.
func (m *Machine) Events(epoch uint64, after wire.EventFloor) (events *wire.Events) {
	_ = m.Read(func() { // a machine that has stopped has none
		box := m.state.mailboxes[epoch]
		if box == nil {
			return
		}
		skip := 0
		if after.Subscription == box.Subscription && after.Floor > box.Floor {
			skip = int(min(after.Floor-box.Floor, uint64(len(box.events))))
		}
		rest := box.events[skip:]
		n := wire.FrameFull(rest)
		events = &wire.Events{
			Subscription: box.Subscription,
			First:        box.Floor + uint64(skip) + 1,
			Events:       slices.Clone(rest[:n]),
			Overflowed:   box.Overflowed && n == len(rest),
		}
	})
	return events
}
