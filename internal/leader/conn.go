package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/transport"
)

var errOverCredit = errors.New("the client sent more than its credit")

// conn is a connection that has a session. It is always read, so that floors
// and keep-alives get through while commands wait.
type conn struct {
	term    *term
	link    *transport.Conn
	session wire.Session
	welcome *wire.Welcome
	out     *sender
	members []string // as the client last heard them
	leaving bool     // it has said goodbye

	// Guarded by term.mu.
	floor          uint64        // the highest that the client has reported
	batches        []*wire.Batch // not yet in an entry
	queuedCommands int
	queuedBytes    int
	hasTurn        bool   // it is in term.turns
	hasRenewal     bool   // it is in term.renewals
	round          int    // counts rewinds
	rewoundTo      uint64 // if not 0, batches past this number were sent before the client knew
}

func newConn(t *term, link *transport.Conn, session wire.Session, welcome *wire.Welcome) *conn {
	// A client that reads is owed one window of replies at the most.
	out := newSender(link, 2*(welcome.WindowBytes+wire.MaxFrame))
	return &conn{term: t, link: link, session: session, welcome: welcome, out: out, members: welcome.Members}
}

func (c *conn) hangUp() { c.out.finish(nil) }

func (c *conn) serve() error {
	var writer sync.WaitGroup
	defer writer.Wait()
	defer c.out.abort()
	defer context.AfterFunc(c.term.ctx, c.hangUp)()
	defer c.term.forget(c)
	c.out.send(c.welcome)
	writer.Go(c.out.run)

	// A client looks for the leader on several connections at once. Only the one
	// that it goes on to use may displace another.
	if err := c.link.SetReadDeadline(time.Now().Add(greetTimeout)); err != nil {
		return err
	}
	m, err := frame.Read(c.link, wire.MaxFrame)
	if err != nil {
		return err
	}
	c.term.adopt(c)
	// From here on, silence ends the session, and that ends the connection.
	for err = c.link.SetReadDeadline(time.Time{}); err == nil; {
		if err = c.handle(m); err == nil {
			m, err = frame.Read(c.link, wire.MaxFrame)
		}
	}
	return err
}

func (c *conn) handle(m wire.Message) error {
	switch m := m.(type) {
	case *wire.Batch:
		c.screen(m)
		return c.queue(m)
	case *wire.Ping:
		if c.term.Machine.Progress().Sessions == 0 {
			c.hangUp() // no tick will take this renewal to the log; a Resume will say why
		}
		c.renew(m.Floor)
		c.pong()
	case *wire.Goodbye:
		if !c.leaving {
			c.leaving = true
			c.term.enqueue(request{record: &wire.Close{Session: c.session}, done: func(v *replica.Verdict) { c.checkSession(v) }})
		}
	default:
		return fmt.Errorf("%w: %T within a session", wire.ErrMalformed, m)
	}
	return nil
}

// screen puts a stand-in in place of each command that the leader will not take.
func (c *conn) screen(batch *wire.Batch) {
	var screened wire.Commands
	for i, cmd := range batch.Commands.All() {
		status, err := c.term.check(&cmd)
		if err == nil && screened.Len() == 0 {
			continue
		}
		if screened.Len() == 0 {
			screened, _ = batch.Commands.Cut(i)
		}
		if err != nil {
			cmd.Refusal, cmd.Body = status, outcome.Because(status, err).Body
		}
		screened.Add(cmd.Encode())
	}
	if screened.Len() > 0 {
		batch.Commands = screened
	}
}

func (s *Server) check(cmd *wire.Command) (wire.Status, error) {
	if limit := s.Settings.MaxMessageBytes; len(cmd.Body) > limit {
		return wire.RefusedTooLarge, outcome.TooLarge("a command", len(cmd.Body), limit)
	}
	if cmd.Refusal != wire.OK {
		return wire.RefusedTooLarge, errors.New("only a leader may mark a command as refused")
	}
	return wire.OK, nil
}

func (c *conn) queue(batch *wire.Batch) error {
	t := c.term
	t.mu.Lock()
	defer t.mu.Unlock()
	c.floor = max(c.floor, batch.Floor)
	if batch.Commands.Len() == 0 || (c.rewoundTo != 0 && batch.First > c.rewoundTo) {
		return nil
	}
	if c.queuedCommands >= c.welcome.WindowCommands || c.queuedBytes >= c.welcome.WindowBytes+c.queuedCommands*wire.MaxText {
		return errOverCredit
	}
	c.rewoundTo = 0
	c.batches = append(c.batches, batch)
	c.queuedCommands += batch.Commands.Len()
	c.queuedBytes += batch.Commands.Size()
	if !c.hasTurn {
		c.hasTurn = true
		t.turns = append(t.turns, c)
	}
	signal(t.wake)
	return nil
}

func (c *conn) dropBatches() { c.batches, c.queuedCommands, c.queuedBytes = nil, 0, 0 }

// renew does not wake the committer: the next entry takes it along, and a tick
// makes sure that there is one.
func (c *conn) renew(floor uint64) {
	t := c.term
	t.mu.Lock()
	defer t.mu.Unlock()
	c.floor = max(c.floor, floor)
	if !c.hasRenewal {
		c.hasRenewal = true
		t.renewals = append(t.renewals, c)
	}
}

func (c *conn) pong() {
	pong := new(wire.Pong)
	if _, members := c.term.addresses(); !slices.Equal(members, c.members) {
		c.members, pong.Members = members, members
	}
	c.out.send(pong)
}

// renewal returns the record for an entry of term.renewals.
func (c *conn) renewal() request {
	c.hasRenewal = false
	record := &wire.Submit{Session: c.session, Batch: wire.Batch{Floor: c.floor}}
	return request{record: record, done: func(v *replica.Verdict) { c.checkSession(v) }}
}

// takeBatch removes the first batch, or its first n commands if it has more.
func (c *conn) takeBatch(n int) *wire.Batch {
	batch := c.batches[0]
	if batch.Commands.Len() <= n {
		return shift(&c.batches)
	}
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
	record.Floor = c.floor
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
	switch v.Stopped {
	case dedup.Gap:
		c.hangUp()
	case dedup.Full:
		// The client will have every ack before it sees this, so what it sends
		// next comes with a floor that empties the window.
		c.term.mu.Lock()
		c.round++
		c.rewoundTo = v.Acks.First + uint64(len(v.Acks.Replies))
		c.dropBatches()
		c.term.mu.Unlock()
		c.out.send(&wire.Rewind{})
	default:
	}
}
