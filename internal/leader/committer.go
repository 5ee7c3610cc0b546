package leader

import (
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// entriesInFlight bounds the entries that raft has and that have not applied.
// While they are out, work piles up for the next: that is all the batching there
// is, so an idle leader appends at once.
const entriesInFlight = 4

// committer is the one goroutine of a term that builds entries. It appends them
// too, but for a wrapped FSM's calls, which maxCalls bounds: see launch.
type committer struct {
	*term
	clock   clock
	slots   chan struct{} // holds a token for each entry in flight
	flights chan flight

	callsNext bool // calls and connections take turns
}

func newCommitter(t *term) *committer {
	return &committer{
		term:    t,
		clock:   newClock(min(t.Settings.SessionTTL, t.Settings.KeyRetention), t.WallClock),
		slots:   make(chan struct{}, entriesInFlight),
		flights: make(chan flight, entriesInFlight),
	}
}

func (c *committer) run() {
	// The machine may lag behind the log that this node was elected with.
	if err := c.errorOf(c.Raft.Barrier(0)); err != nil {
		c.end(err)
		return
	}
	c.landed.Store(true)
	if !c.ownUpToRestore() {
		return
	}
	close(c.ready)
	c.warnOfSkew()
	c.running.Go(c.land)
	c.running.Go(c.runOutbox)
	defer close(c.flights)
	defer c.lastWord()

	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for c.takeSlot() {
		d := c.gather()
		for ; d == nil; d = c.gather() {
			if c.wasRestored() {
				c.end(errTermOver) // what this term knows is of the state before
				return
			}
			alarm.Reset(c.clock.rest(c.Machine.Progress(), c.alone()))
			select {
			case <-c.wake:
			case <-alarm.C:
			case <-c.Machine.Restoring():
			case <-c.ctx.Done():
				return
			case <-c.closing.Done():
				return
			}
		}
		c.flights <- c.takeOff(c.entry(d))
	}
}

// wasRestored reports whether an operator has called raft's Restore. Nothing else
// restores the machine of a node while it leads.
func (c *committer) wasRestored() bool { return c.Machine.Restores() != c.spell.restores.Load() }

// ownUpToRestore puts a restore in the log, so that every session is told of it.
func (c *committer) ownUpToRestore() bool {
	restores := c.Machine.Restores()
	if c.wasRestored() && c.Machine.Enabled() {
		d := c.newDraft(c.Machine.Progress())
		d.add(request{record: &wire.Restore{}})
		c.appendNow(d)
	}
	if c.ctx.Err() != nil {
		return false
	}
	c.spell.restores.Store(restores)
	return true
}

// appendNow appends an entry, and waits for it to land.
func (c *committer) appendNow(d *draft) { c.takeOff(c.entry(d)).land(c.term) }

// alone reports whether the committer's own slot is the only one taken.
func (c *committer) alone() bool { return len(c.slots) == 1 }

// lastWord records the effects that have succeeded, so that an orderly shutdown
// does not make the next leader run them again.
func (c *committer) lastWord() {
	d := c.newDraft(c.Machine.Progress())
	c.mu.Lock()
	said := c.addFinished(d)
	c.mu.Unlock()
	if said && c.ctx.Err() == nil {
		c.appendNow(d)
	}
}

// takeSlot returns false if the term should append no more.
func (c *committer) takeSlot() bool {
	select {
	case c.slots <- struct{}{}:
	case <-c.ctx.Done():
	case <-c.closing.Done():
	}
	return c.ctx.Err() == nil && c.closing.Err() == nil
}

// entry stamps and encodes a draft.
func (c *committer) entry(d *draft) encoded {
	entry := wire.Entry{Format: d.format, Table: d.table, Mark: d.mark, Records: make([]wire.Record, len(d.requests))}
	entry.Wall, entry.Step = c.clock.stamp()
	for i, r := range d.requests {
		entry.Records[i] = r.record
	}
	e := encoded{requests: d.requests}
	if c.Machine.Wraps() {
		e.log, e.err = embed(&entry)
	} else {
		// Raft keeps this buffer, and hands it to the machine: it is never reused.
		e.log.Data, e.err = wire.AppendEntry(make([]byte, 0, d.size+64), &entry)
	}
	return e
}

func (c *committer) land() {
	defer c.end(errTermOver)
	for f := range c.flights {
		f.land(c.term)
		<-c.slots
		c.wake.Ring() // the entry may have left offers to deliver
	}
}

func (c *committer) warnOfSkew() {
	const tolerated = 5 * time.Second
	if ahead := time.Unix(0, c.Machine.Progress().Now).Sub(c.WallClock()); ahead > tolerated {
		c.Log.Warn("the log's time is ahead of this node's clock; one of the leaders had a wrong clock", "by", ahead)
	}
}
