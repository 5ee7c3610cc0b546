package leader

import (
	"slices"
	"sync"

	"github.com/raftonce/raftonce/internal/queue"
)

// lane is where a call waits for the committer.
type lane int

const (
	// controlLane is for what no load may hold up: a session's opening and closing, an
	// operator's order, and the calls of the effect handler, for which the backlog waits.
	// It has at most one call for each connection or caller that waits.
	controlLane lane = iota
	// commandLane is for Node.Apply. It waits while the backlog is full, as batches do,
	// and maxCalls bounds it.
	commandLane
	lanes
)

// inbox is all that waits to go into an entry. It is safe for concurrent use. Its lock may
// be held while that of a connection's intake or feed is taken, and never the other way round.
type inbox struct {
	wake queue.Bell // tells the committer that there may be work

	mu        sync.Mutex
	calls     [lanes][]*request
	batches   rota                // connections that have batches waiting
	renewals  rota                // connections that were heard from since their last record
	query     bool                // a query waits for one of the renewals
	finished  map[string]*request // by lane: effects have succeeded, and no entry says so yet
	callsTurn bool                // the command lane and the connections take turns
}

func newInbox() *inbox {
	return &inbox{wake: queue.NewBell(), finished: map[string]*request{}, batches: rota{has: map[*conn]bool{}}, renewals: rota{has: map[*conn]bool{}}}
}

// change changes the inbox, and wakes the committer.
func (in *inbox) change(f func()) {
	in.mu.Lock()
	f()
	in.mu.Unlock()
	in.wake.Ring()
}

func (in *inbox) addCall(lane lane, call *request) {
	in.change(func() { in.calls[lane] = append(in.calls[lane], call) })
}

// withdraw takes a call back, and returns false if the committer has taken it already.
func (in *inbox) withdraw(lane lane, call *request) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	i := slices.Index(in.calls[lane], call)
	if i >= 0 {
		in.calls[lane] = slices.Delete(in.calls[lane], i, i+1)
	}
	return i >= 0
}

// wantTurn notes that c's intake has a batch.
func (in *inbox) wantTurn(c *conn) { in.change(func() { in.batches.join(c) }) }

// wantRenewal does not wake the committer: the next entry takes the renewal
// along, and a tick makes sure that there is one.
func (in *inbox) wantRenewal(c *conn) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.renewals.join(c)
}

// wantRenewalNow is for a query, which is answered once that renewal has applied.
func (in *inbox) wantRenewalNow(c *conn) {
	in.change(func() {
		in.renewals.join(c)
		in.query = true
	})
}

// forget is for a connection that has ended. While the backlog is full, nothing else would take it out.
func (in *inbox) forget(c *conn) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batches.leave(c)
}

func (in *inbox) finish(lane string, r *request) { in.change(func() { in.finished[lane] = r }) }

// hasWork reports whether anything calls for an entry. Commands do only if backlogHasRoom is set.
func (in *inbox) hasWork(backlogHasRoom bool) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.query || len(in.finished) > 0 || len(in.calls[controlLane]) > 0 || (backlogHasRoom && in.hasCommands())
}

func (in *inbox) hasCommands() bool { return len(in.batches.order)+len(in.calls[commandLane]) > 0 }

// takeFinished fills d with the records of effects that have succeeded, if any have.
func (in *inbox) takeFinished(d *draft) (added bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	added = len(in.finished) > 0
	for lane, r := range in.finished {
		if d.finished >= finishedBytes {
			return added
		}
		d.add(r)
		d.finished = d.size
		delete(in.finished, lane)
	}
	if added {
		in.finished = map[string]*request{} // a map never shrinks, and takes as long to go through
	}
	return added
}

// takeControl fills d with the control lane and the renewals, and reports whether all
// of those fitted.
func (in *inbox) takeControl(d *draft) (renewedAll bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.calls[controlLane]) > 0 && !d.full() {
		d.add(queue.Pop(&in.calls[controlLane]))
	}
	for len(in.renewals.order) > 0 && !d.full() {
		d.add(in.renewals.next().renewal())
	}
	if len(in.renewals.order) > 0 {
		return false
	}
	in.query = false
	return true
}

// takeCommands fills d with batches, and gives the calls of the command lane to place.
// A connection gives one batch, and then goes to the back.
func (in *inbox) takeCommands(d *draft, place func(call *request)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.hasCommands() && !d.full() {
		in.callsTurn = !in.callsTurn
		if len(in.calls[commandLane]) > 0 && (in.callsTurn || len(in.batches.order) == 0) {
			place(queue.Pop(&in.calls[commandLane]))
			continue
		}
		from := in.batches.next()
		submission, more := from.submission(d.room)
		if submission != nil {
			d.add(submission)
		}
		if more {
			in.batches.join(from)
		}
	}
}

// rota is a queue in which each connection stands at most once.
type rota struct {
	order []*conn
	has   map[*conn]bool
}

func (r *rota) join(c *conn) {
	if !r.has[c] {
		r.order, r.has[c] = append(r.order, c), true
	}
}

func (r *rota) next() *conn {
	c := queue.Pop(&r.order)
	delete(r.has, c)
	return c
}

func (r *rota) leave(c *conn) {
	if r.has[c] {
		delete(r.has, c)
		r.order = slices.DeleteFunc(r.order, func(other *conn) bool { return other == c })
	}
}
