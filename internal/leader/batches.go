package leader

import (
	"errors"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

// This file turns what a connection has sent into records, and their verdicts into acks.

// receive puts a batch in line for the committer.
func (c *conn) receive(batch *wire.Batch) error {
	c.raise(batch.Floor, batch.Events)
	quick := c.validator.check == nil // our own checks take no time
	if quick {
		batch.Commands, _ = c.validator.batch(batch.Commands, c.out.isFinished)
	}
	switch kept, err := c.intake.add(batch, quick); {
	case err != nil:
		return err
	case kept && quick:
		c.inbox.wantTurn(c)
		return nil
	case kept && c.intake.claim():
		c.running.Go(c.validateBatches)
	}
	c.inbox.wantRenewal(c) // for the floors, which no batch takes along just now
	return nil
}

// validateBatches runs beside the reader while batches wait for the user's Check, so
// that a slow one holds up no ping and no floor.
func (c *conn) validateBatches() {
	for batch := c.intake.nextUnvalidated(); batch != nil; batch = c.intake.nextUnvalidated() {
		commands, whole := c.validator.batch(batch.Commands, c.out.isFinished)
		if !whole {
			return // the connection has ended
		}
		c.intake.validated(batch, commands)
		c.inbox.wantTurn(c)
	}
}

// raise notes the client's floors.
func (c *conn) raise(floor uint64, events wire.EventFloor) {
	c.intake.raise(floor, events)
	c.feed.raise(floor, events)
}

// renewal returns a record with no commands, which keeps the session alive and raises its floors.
func (c *conn) renewal() *request {
	queries := c.feed.queriesArrived()
	return &request{record: &wire.Submit{Session: c.session, Batch: c.intake.floors()}, done: func(v *replica.Verdict) {
		if c.checkSession(v) {
			c.feed.applied(0, queries)
		}
	}}
}

// submission returns the record for the next batch, of at most n commands, or nil if none waits.
func (c *conn) submission(n int) (_ *request, more bool) {
	batch, rewinds, more := c.intake.take(n)
	if batch.Commands.Len() == 0 {
		return nil, false
	}
	return &request{record: &wire.Submit{Session: c.session, Batch: batch}, done: func(v *replica.Verdict) {
		// After a rewind the client sends this batch again, and expects no ack for it before that.
		if c.checkSession(v) && !c.intake.rewoundSince(rewinds) {
			c.ack(v)
		}
	}}, more
}

// checkSession ends the connection, and returns false, if v found no session.
func (c *conn) checkSession(v *replica.Verdict) bool {
	switch {
	case v.EndReason != 0:
		c.out.finish(&wire.Ended{Reason: v.EndReason})
	case v.NotFound:
		c.hangUp()
	default:
		return true
	}
	return false
}

// ack sends the client the replies to a batch that has committed and applied.
func (c *conn) ack(v *replica.Verdict) {
	if !c.confirms {
		for i, reply := range v.Acks.Replies {
			v.Acks.Replies[i] = wire.AsFirst(reply)
		}
	}
	c.out.sendAcks(v.Acks)
	if errors.Is(v.Stopped, session.ErrGap) {
		c.hangUp() // on its next connection, the client sends again from its floor
		return
	}
	next := v.Acks.First + uint64(len(v.Acks.Replies))
	c.feed.applied(next-1, 0)
	if errors.Is(v.Stopped, session.ErrWindowFull) {
		// The client will have every ack before it sees this, so what it sends
		// next comes with a floor that empties the window.
		c.intake.rewind(next)
		c.out.send(&wire.Rewind{})
	}
}
