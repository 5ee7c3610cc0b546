package leader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

var errOverCredit = errors.New("the client sent more than its credit")

// conn is a connection that has a session. It is always read, so that floors
// and keep-alives get through while commands wait.
type conn struct {
	term     *term
	link     *tcp.Conn
	session  wire.Session
	welcome  *wire.Welcome
	out      *sender
	feed     feed
	confirms bool           // it speaks protocol 2
	leaving  bool           // it has said goodbye
	running  sync.WaitGroup // the writer, and screenBatches

	// Guarded by term.mu.
	members        []string        // as the client last heard them
	floor          uint64          // the highest that the client has reported
	events         wire.EventFloor // likewise
	batches        []*wire.Batch   // not yet in an entry
	screened       int             // this many of them may go into one
	screening      bool            // screenBatches is running
	queuedCommands int
	queuedBytes    int
	hasTurn        bool   // it is in term.turns
	hasRenewal     bool   // it is in term.renewals
	round          int    // counts rewinds
	rewoundTo      uint64 // if not 0, batches past this number were sent before the client knew
}

func newConn(t *term, link *tcp.Conn, session wire.Session, welcome *wire.Welcome, confirms bool) *conn {
	// A client that reads is owed one window of replies at the most.
	out := newSender(link, 2*(welcome.WindowBytes+wire.MaxFrame))
	return &conn{term: t, link: link, session: session, welcome: welcome, out: out, confirms: confirms, members: welcome.Members}
}

func (c *conn) hangUp() { c.out.finish(nil) }

// serve reads once awaiting, which ends with the first byte, is done.
func (c *conn) serve(awaiting *sync.WaitGroup) error {
	defer c.running.Wait()
	defer c.stopFeed()
	defer c.out.abort()
	defer context.AfterFunc(c.term.ctx, c.hangUp)()
	defer c.term.forget(c)
	c.out.send(c.welcome)
	c.running.Go(c.out.run)

	// A client looks for the leader on several connections at once. Only the one
	// that it goes on to use may displace another.
	if err := c.link.SetReadDeadline(time.Now().Add(greetTimeout)); err != nil {
		return err
	}
	awaiting.Wait()
	if c.confirms {
		if err := c.awaitConfirm(); err != nil {
			return err
		}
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

// awaitConfirm returns an error unless the next message is the right Confirm.
func (c *conn) awaitConfirm() error {
	m, err := frame.Read(c.link, maxFirstFrame)
	if err != nil {
		return err
	}
	confirm, ok := m.(*wire.Confirm)
	if !ok {
		return fmt.Errorf("%w: %T before Confirm", wire.ErrMalformed, m)
	}
	return c.checkConfirm(confirm)
}

func (c *conn) checkConfirm(m *wire.Confirm) error {
	if m.Epoch != c.session.Epoch {
		return fmt.Errorf("%w: it confirms epoch %d, and was given %d; an old conversation may have been delivered again",
			wire.ErrMalformed, m.Epoch, c.session.Epoch)
	}
	return nil
}

func (c *conn) handle(m wire.Message) error {
	switch m := m.(type) {
	case *wire.Confirm:
		return c.checkConfirm(m)
	case *wire.Batch:
		return c.queue(m)
	case *wire.Ping:
		if c.term.Machine.Progress().Sessions == 0 {
			c.hangUp() // no tick will take this renewal to the log; a Resume will say why
		}
		c.term.mu.Lock()
		c.raise(m.Floor, m.Events)
		c.wantRenewal()
		c.pong()
		c.term.mu.Unlock()
	case *wire.Query:
		return c.ask(m)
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
