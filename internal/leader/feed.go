package leader

import (
	"sync"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// feed sends a client what is read from the state: answers and events. It reads
// only as fast as the client does, so neither piles up in memory. Its goroutine
// starts when first needed. It is safe for concurrent use.
type feed struct {
	machine  *replica.Machine
	out      *sender
	epoch    uint64
	maxBytes int // of queries
	wake     queue.Bell
	running  sync.WaitGroup

	mu         sync.Mutex
	started    bool
	stopped    bool
	queries    []*wire.Query // oldest first
	queryBytes int
	arrived    uint64          // counts queries
	cleared    uint64          // this many arrived before an entry that has since applied
	answered   uint64          // counts answers
	acked      uint64          // the highest command known to have applied
	collected  wire.EventFloor // what the client says that it has
	mail       bool            // there may be events to send

	// The goroutine's own.
	sent       wire.EventFloor
	overflowed uint64 // the subscription whose overflow has been told
}

// ring wakes the goroutine, which it may have to start. It needs f.mu.
func (f *feed) ring() {
	if !f.started && !f.stopped {
		f.started, f.wake = true, queue.NewBell()
		f.running.Go(f.run)
	}
	f.wake.Ring()
}

// stop must follow the end of the sender.
func (f *feed) stop() {
	f.mu.Lock()
	f.stopped = true
	f.mu.Unlock()
	f.running.Wait()
}

// ask queues a query. It is answered after an entry that is appended from now
// on has applied: that proves that no other node had acked anything newer.
// VerifyLeader would prove less. The entry is shared with whatever else waits.
func (f *feed) ask(query *wire.Query) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queries) >= wire.MaxQueries || f.queryBytes >= f.maxBytes {
		return errOverCredit
	}
	f.queries = append(f.queries, query)
	f.queryBytes += len(query.Body)
	f.arrived++
	return nil
}

func (f *feed) queriesArrived() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.arrived
}

// applied notes that commands through seq have applied, and so has an entry that was
// built after that many queries had arrived.
func (f *feed) applied(seq, queries uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.acked, f.cleared = max(f.acked, seq), max(f.cleared, queries)
	if len(f.queries) > 0 {
		f.ring()
	}
}

// raise notes the client's floors.
func (f *feed) raise(floor uint64, events wire.EventFloor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	subscribed := events.Subscription > f.collected.Subscription
	if subscribed || (floor > f.acked && len(f.queries) > 0) {
		f.ring()
	}
	f.acked, f.collected, f.mail = max(f.acked, floor), f.collected.Max(events), f.mail || subscribed
}

// noteMail says that the session may have events to send.
func (f *feed) noteMail() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mail = true
	f.ring()
}

func (f *feed) run() {
	for f.out.awaitRoom() {
		if answered, sent := f.answerOne(), f.sendEvents(); answered || sent {
			continue
		}
		select {
		case <-f.wake:
		case <-f.out.done:
		}
	}
}

// nextQuery removes the oldest query, if it may be answered now.
func (f *feed) nextQuery() *wire.Query {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answered == f.cleared || f.queries[0].After > f.acked {
		return nil
	}
	query := queue.Pop(&f.queries)
	f.queryBytes -= len(query.Body)
	f.answered++
	return query
}

func (f *feed) answerOne() bool {
	query := f.nextQuery()
	if query == nil {
		return false
	}
	reply, err := f.machine.Query(f.epoch, query.Body)
	if err != nil {
		f.out.finish(nil)
		return false
	}
	f.out.send(&wire.Answer{Number: query.Number, Reply: reply})
	return true
}

// sendEvents needs no credit: all that the client has not collected is in its
// mailbox, and that is bounded.
func (f *feed) sendEvents() bool {
	f.mu.Lock()
	mail := f.mail
	f.mail, f.sent = false, f.sent.Max(f.collected)
	f.mu.Unlock()
	if !mail {
		return false
	}
	events := f.machine.Events(f.epoch, f.sent)
	if events == nil || events.Subscription < f.sent.Subscription {
		return false // the client has moved on to a subscription that is not in the log yet
	}
	if len(events.Events) == 0 && (!events.Overflowed || f.overflowed == events.Subscription) {
		return false
	}
	if events.Overflowed {
		f.overflowed = events.Subscription
	}
	f.out.send(events)
	f.sent = wire.EventFloor{Subscription: events.Subscription, Floor: events.First + uint64(len(events.Events)) - 1}
	f.noteMail() // there may be more than one frame's worth
	return true
}
