package leader

import (
	"github.com/raftonce/raftonce/internal/dedup"
	"github.com/raftonce/raftonce/internal/fifo"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// This file turns what a connection has sent into records, and their verdicts into acks.

func (c *conn) queue(batch *wire.Batch) error {
	t := c.term
	if t.Check == nil {
		batch.Commands, _ = c.screen(batch.Commands) // our own checks take no time
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c.raise(batch.Floor, batch.Events)
	if batch.Commands.Len() == 0 || (c.rewoundTo != 0 && batch.First > c.rewoundTo) {
		c.wantRenewal()
		return nil
	}
	if c.queuedCommands >= c.welcome.WindowCommands || c.queuedBytes >= c.welcome.WindowBytes+c.queuedCommands*wire.MaxText {
		return errOverCredit
	}
	c.rewoundTo = 0
	c.queuedCommands += batch.Commands.Len()
	c.queuedBytes += batch.Commands.Size()
	if t.Check == nil {
		c.batches = append(c.batches, batch)
		c.passBatch()
		return nil
	}
	for batch.Commands.Len() > checkedTogether {
		c.batches = append(c.batches, cut(batch, checkedTogether))
	}
	c.batches = append(c.batches, batch)
	c.wantRenewal() // for the floors, which must not wait for Check
	if !c.screening {
		c.screening = true
		c.running.Go(c.screenBatches)
	}
	return nil
}

// passBatch lets the next batch go into an entry. It needs term.mu.
func (c *conn) passBatch() {
	c.screened++
	if !c.hasTurn {
		c.hasTurn = true
		c.term.turns = append(c.term.turns, c)
	}
	c.term.wake.Ring()
}

func (c *conn) dropBatches() { c.batches, c.screened, c.queuedCommands, c.queuedBytes = nil, 0, 0, 0 }

// raise notes the client's floors. It needs term.mu.
func (c *conn) raise(floor uint64, events wire.EventFloor) {
	subscribed := events.Subscription > c.events.Subscription
	c.feed.mail = c.feed.mail || subscribed
	if subscribed || (floor > c.floor && len(c.feed.queries) > 0) {
		c.rouseFeed()
	}
	c.floor, c.events = max(c.floor, floor), c.events.Max(events)
}

// wantRenewal does not wake the committer: the next entry takes the renewal
// along, and a tick makes sure that there is one. It needs term.mu.
func (c *conn) wantRenewal() {
	if !c.hasRenewal {
		c.hasRenewal = true
		c.term.renewals = append(c.term.renewals, c)
	}
}

// applied notes that commands through seq, and an entry that followed that many
// queries, have applied.
func (c *conn) applied(seq, queries uint64) {
	c.term.mu.Lock()
	defer c.term.mu.Unlock()
	f := &c.feed
	if f.acked, f.cleared = max(f.acked, seq), max(f.cleared, queries); len(f.queries) > 0 {
		c.rouseFeed()
	}
}

// renewal returns the record for an entry of term.renewals.
func (c *conn) renewal() request {
	c.hasRenewal = false
	record := &wire.Submit{Session: c.session, Batch: wire.Batch{Floor: c.floor, Events: c.events}}
	queries := c.feed.arrived
	return request{record: record, done: func(v *replica.Verdict) {
		if c.checkSession(v) {
			c.applied(0, queries)
		}
	}}
}

// takeBatch removes the first batch, or its first n commands if it has more.
func (c *conn) takeBatch(n int) *wire.Batch {
	batch := c.batches[0]
	if batch.Commands.Len() <= n {
		c.screened--
		return fifo.Pop(&c.batches)
	}
	return cut(batch, n)
}

// cut removes the first n commands of a batch.
func cut(batch *wire.Batch, n int) *wire.Batch {
	part := &wire.Batch{First: batch.First}
	part.Commands, batch.Commands = batch.Commands.Cut(n)
	batch.First += uint64(n)
	return part
}

// submission returns the record for a batch that has left c.batches.
func (c *conn) submission(batch *wire.Batch) request {
	c.queuedCommands -= batch.Commands.Len()
	c.queuedBytes -= batch.Commands.Size()
	record := &wire.Submit{Session: c.session, Batch: *batch}
	record.Floor, record.Events = c.floor, c.events
	round := c.round
	return request{record: record, done: func(v *replica.Verdict) { c.ack(v, round) }}
}

// checkSession ends the connection, and returns false, if v found no session.
func (c *conn) checkSession(v *replica.Verdict) bool {
	switch {
	case v.Ended != 0:
		c.out.finish(&wire.Ended{Reason: v.Ended})
	case v.Unknown:
		c.hangUp()
	default:
		return true
	}
	return false
}

func (c *conn) ack(v *replica.Verdict, round int) {
	// Only this goroutine writes c.round.
	if !c.checkSession(v) || round != c.round {
		return
	}
	c.out.sendAcks(v.Acks)
	next := v.Acks.First + uint64(len(v.Acks.Replies))
	if v.Stopped != dedup.Gap {
		c.applied(next-1, 0)
	}
	switch v.Stopped {
	case dedup.Gap:
		c.hangUp()
	case dedup.Full:
		// The client will have every ack before it sees this, so what it sends
		// next comes with a floor that empties the window.
		c.term.mu.Lock()
		c.round++
		c.rewoundTo = next
		c.dropBatches()
		c.term.mu.Unlock()
		c.out.send(&wire.Rewind{})
	default:
	}
}
