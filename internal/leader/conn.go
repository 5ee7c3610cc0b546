package leader

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// conn is a connection that has a session. It is always read, so that floors
// and keep-alives get through while commands wait.
type conn struct {
	machine   *replica.Machine
	validator validator
	inbox     *inbox
	clients   *clients

	link     *tcp.Conn
	session  wire.Session
	confirms bool // it speaks protocol 2
	intake   intake
	feed     feed
	out      *sender
	running  sync.WaitGroup // the sender, and validateBatches

	saidGoodbye bool     // belongs to the reader
	toldMembers []string // belongs to clients, and is guarded by its lock
}

func newConn(l *leadership, link *tcp.Conn, id [16]byte, welcome *wire.Welcome, confirms bool) *conn {
	machine := l.server.cfg.Machine
	// A client that reads is owed one window of replies at the most, in which an error's text counts for less than it takes.
	out := newSender(link, 2*(welcome.WindowBytes+wire.MaxFrame)+welcome.WindowCommands*wire.MaxWording)
	out.send(welcome)
	return &conn{
		machine: machine, validator: l.server.validator, inbox: l.inbox, clients: l.clients,
		link: link, session: wire.Session{ID: id, Epoch: welcome.Epoch}, confirms: confirms,
		intake:      intake{maxCommands: welcome.WindowCommands, maxBytes: welcome.WindowBytes},
		feed:        feed{machine: machine, out: out, epoch: welcome.Epoch, maxBytes: welcome.WindowBytes},
		out:         out,
		toldMembers: welcome.Members,
	}
}

func (c *conn) hangUp() { c.out.finish(nil) }

// serve reads the connection until it ends, or leading does. It starts once firstByte,
// which has been reading meanwhile, is done.
func (c *conn) serve(leading context.Context, firstByte *sync.WaitGroup) error {
	defer c.close()
	defer context.AfterFunc(leading, c.hangUp)()
	c.running.Go(c.out.run)

	// A client looks for the leader on several connections at once. Only the one
	// that it goes on to use may displace another.
	if err := c.link.SetReadDeadline(time.Now().Add(greetTimeout)); err != nil {
		return err
	}
	firstByte.Wait()
	if c.confirms {
		if err := c.awaitConfirm(); err != nil {
			return err
		}
	}
	m, err := c.link.ReadMessage(wire.MaxFrame)
	if err != nil {
		return err
	}
	c.clients.adopt(c)
	// From here on, silence ends the session, and that ends the connection.
	for err = c.link.SetReadDeadline(time.Time{}); err == nil; {
		if err = c.handle(m); err == nil {
			m, err = c.link.ReadMessage(wire.MaxFrame)
		}
	}
	return err
}

// close drops what the connection has queued. Its client will send that again.
func (c *conn) close() {
	c.clients.forget(c)
	c.intake.rewind(0) // which ends validateBatches
	c.out.abort()
	c.feed.stop()
	c.running.Wait()
	c.inbox.forget(c)
}

// awaitConfirm returns an error unless the next message is the right Confirm.
func (c *conn) awaitConfirm() error {
	m, err := c.link.ReadMessage(maxFirstFrame)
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
		return c.receive(m)
	case *wire.Ping:
		if c.machine.Progress().Sessions == 0 {
			c.hangUp() // no tick will take this renewal to the log; a Resume will say why
		}
		c.raise(m.Floor, m.Events)
		c.inbox.wantRenewal(c)
		c.clients.answerPing(c)
	case *wire.Query:
		if err := c.feed.ask(m); err != nil {
			return err
		}
		c.inbox.wantRenewalNow(c)
	case *wire.Goodbye:
		if !c.saidGoodbye {
			c.saidGoodbye = true
			c.inbox.addCall(controlLane, &request{record: &wire.Close{Session: c.session}, done: func(v *replica.Verdict) { c.checkSession(v) }})
		}
	default:
		return fmt.Errorf("%w: %T within a session", wire.ErrMalformed, m)
	}
	return nil
}
