package leader

import (
	"sync"

	"github.com/raftonce/raftonce/internal/bell"
	"github.com/raftonce/raftonce/internal/fifo"
	"github.com/raftonce/raftonce/internal/wire"
)

// feed sends a client what is read from the state: answers and events. It reads
// only as fast as the client does, so neither piles up in memory. Its goroutine
// starts when first needed.
type feed struct {
	wake    bell.Bell
	running sync.WaitGroup

	// Guarded by term.mu.
	started    bool
	stopped    bool
	queries    []*wire.Query // oldest first
	queryBytes int
	arrived    uint64 // counts queries
	cleared    uint64 // this many arrived before an entry that has since applied
	answered   uint64
	acked      uint64 // the highest command known to have applied
	mail       bool   // there may be events to send

	// The goroutine's own.
	sent       wire.EventFloor
	overflowed uint64 // the subscription whose overflow has been told
}

// rouseFeed needs term.mu.
func (c *conn) rouseFeed() {
	if !c.feed.started && !c.feed.stopped {
		c.feed.started, c.feed.wake = true, bell.New()
		c.feed.running.Go(c.runFeed)
	}
	c.feed.wake.Ring()
}

func (c *conn) stopFeed() {
	c.term.mu.Lock()
	c.feed.stopped = true
	c.term.mu.Unlock()
	c.feed.running.Wait()
}

func (c *conn) runFeed() {
	for c.out.awaitRoom() {
		if answered, sent := c.answerOne(), c.sendEvents(); answered || sent {
			continue
		}
		select {
		case <-c.feed.wake:
		case <-c.out.done:
		}
	}
}

// ask queues a query. It is answered after an entry that is appended from now
// on has applied: that proves that no other node had acked anything newer.
// VerifyLeader would prove less. The entry is shared with whatever else waits.
func (c *conn) ask(query *wire.Query) error {
	t, f := c.term, &c.feed
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(f.queries) >= wire.MaxQueries || f.queryBytes >= c.welcome.WindowBytes {
		return errOverCredit
	}
	f.queries = append(f.queries, query)
	f.queryBytes += len(query.Body)
	f.arrived++
	c.wantRenewal()
	t.urgent = true
	t.wake.Ring()
	return nil
}

func (c *conn) answerOne() bool {
	t, f := c.term, &c.feed
	t.mu.Lock()
	if f.answered == f.cleared || f.queries[0].After > max(f.acked, c.floor) {
		t.mu.Unlock()
		return false
	}
	query := fifo.Pop(&f.queries)
	f.queryBytes -= len(query.Body)
	f.answered++
	t.mu.Unlock()

	reply, err := t.Machine.Query(c.session.Epoch, query.Body)
	if err != nil {
		c.hangUp()
		return false
	}
	c.out.send(&wire.Answer{Number: query.Number, Reply: reply})
	return true
}

// sendEvents needs no credit: all that the client has not collected is in its
// mailbox, and that is bounded.
func (c *conn) sendEvents() bool {
	t, f := c.term, &c.feed
	t.mu.Lock()
	mail := f.mail
	f.mail, f.sent = false, f.sent.Max(c.events)
	t.mu.Unlock()
	if !mail {
		return false
	}
	events := t.Machine.Events(c.session.Epoch, f.sent)
	if events == nil || events.Subscription < f.sent.Subscription {
		return false // the client has moved on to a subscription that is not in the log yet
	}
	if len(events.Events) == 0 && (!events.Overflowed || f.overflowed == events.Subscription) {
		return false
	}
	if events.Overflowed {
		f.overflowed = events.Subscription
	}
	c.out.send(events)
	f.sent = wire.EventFloor{Subscription: events.Subscription, Floor: events.First + uint64(len(events.Events)) - 1}

	t.mu.Lock()
	f.mail = true // there may be more than one frame's worth
	t.mu.Unlock()
	return true
}
