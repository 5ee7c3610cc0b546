package replica

import (
	"bytes"
	"slices"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

// mailbox holds the events of one subscription until its client has them.
type mailbox struct {
	wire.MailboxItem
	events [][]byte // numbered from Floor+1
	cost   int
	noted  uint64 // the latest entry whose Result lists this mailbox; not replicated
}

// frameAfter returns one frame's worth of events, those after the given place if that is
// in this subscription.
func (box *mailbox) frameAfter(after wire.EventFloor) *wire.Events {
	skip := 0
	if after.Subscription == box.Subscription && after.Floor > box.Floor {
		skip = int(min(after.Floor-box.Floor, uint64(len(box.events))))
	}
	rest := box.events[skip:]
	n := wire.FrameFull(rest)
	return &wire.Events{
		Subscription: box.Subscription,
		First:        box.Floor + uint64(skip) + 1,
		Events:       slices.Clone(rest[:n]),
		Overflowed:   box.Overflowed && n == len(rest),
	}
}

// mailboxes has one for each live session that has subscribed.
type mailboxes struct {
	byEpoch map[uint64]*mailbox
	events  int // in all of them
}

func (m *mailboxes) open(epoch uint64, item wire.MailboxItem) *mailbox {
	m.close(epoch)
	box := &mailbox{MailboxItem: item}
	m.byEpoch[epoch] = box
	return box
}

func (m *mailboxes) close(epoch uint64) {
	if box := m.byEpoch[epoch]; box != nil {
		m.events -= len(box.events)
		delete(m.byEpoch, epoch)
	}
}

func (m *mailboxes) put(box *mailbox, event []byte) {
	box.events = append(box.events, event)
	box.cost += itemCost + len(event)
	m.events++
}

// collect frees the events that clients say they have. It comes first in an
// entry, or what that delivers would be counted on top of events long received.
func (m *mailboxes) collect(records []wire.Record, sessions *session.Table) {
	for _, record := range records {
		r, ok := record.(*wire.Submit)
		if !ok {
			continue
		}
		box := m.byEpoch[r.Epoch]
		if box == nil || box.Subscription != r.Events.Subscription {
			continue
		}
		if owner, _ := sessions.Get(r.Epoch); owner.ID != r.ID {
			continue
		}
		for ; box.Floor < r.Events.Floor && len(box.events) > 0; box.Floor++ {
			box.cost -= itemCost + len(queue.Pop(&box.events))
			m.events--
		}
	}
}

// Send queues an event for a session, and reports whether it did.
func (c *Invocation) Send(epoch uint64, event []byte) bool {
	s := c.state
	s.mix(hashEvent, event)
	s.mixNumber(epoch)
	box := s.mailboxes.byEpoch[epoch]
	if !c.fits("an event", len(event), s.Settings.MaxMessageBytes) || box == nil || box.Overflowed {
		return false
	}
	if box.noted != s.Index {
		box.noted = s.Index
		c.result.Mail = append(c.result.Mail, epoch)
		s.changed.session(epoch)
	}
	// What is queued is still delivered, and then the client hears of the overflow.
	if box.Overflowed = box.cost >= s.Settings.MaxEventBytes; box.Overflowed {
		return false
	}
	s.mailboxes.put(box, bytes.Clone(event))
	return true
}
