package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// greetTimeout bounds each of a client's steps before its connection has a session.
	greetTimeout  = 5 * time.Second
	maxFirstFrame = 4 << 10
)

// Greeting is what the handshake with a client has settled.
type Greeting struct {
	MayLead  bool // if not, the client is only redirected
	Confirms bool // the client must answer a Welcome with a Confirm
}

// Serve talks to one client until the connection or the term ends.
func (s *Server) Serve(link *tcp.Conn, greeting Greeting) {
	err := s.serve(link, greeting)
	if errors.Is(err, wire.ErrMalformed) || errors.Is(err, tcp.ErrFrameTooLarge) {
		s.Log.Warn("closed a client's connection", "from", link.RemoteAddr().String(), "error", err)
	} else if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		s.Log.Debug("a client's connection ended", "from", link.RemoteAddr().String(), "error", err)
	}
}

func (s *Server) serve(link *tcp.Conn, greeting Greeting) error {
	if err := link.SetReadDeadline(time.Now().Add(greetTimeout)); err != nil {
		return err
	}
	first, err := frame.Read(link, maxFirstFrame)
	if err != nil {
		return err
	}
	var (
		session wire.Session
		name    string
	)
	switch m := first.(type) {
	case *wire.Open:
		session.ID, name = m.ID, m.Name
	case *wire.Resume:
		session.ID, name = m.ID, m.Name
	default:
		return fmt.Errorf("%w: %T before a session", wire.ErrMalformed, m)
	}

	if s.Authorize(link, name) != nil {
		return frame.Write(link, s.denial(first, greeting.MayLead))
	}
	t := s.awaitLeader()
	if t == nil || !greeting.MayLead {
		leader, members := s.addresses()
		return frame.Write(link, &wire.Redirect{Leader: leader, Members: members})
	}
	return t.admit(link, first, session, greeting.Confirms)
}

// denial returns the answer to a client that is not authorized. A follower's rules may
// be out of date, so it leaves the end of a session to the leader. It gives no address.
func (s *Server) denial(first wire.Message, mayLead bool) wire.Message {
	if _, resumes := first.(*wire.Resume); resumes && (!mayLead || s.awaitLeader() == nil) {
		return new(wire.Redirect)
	}
	return &wire.Ended{Reason: wire.Denied}
}

// admit asks the log for its verdict on an Open or a Resume, and serves the session.
func (t *term) admit(link *tcp.Conn, first wire.Message, session wire.Session, confirms bool) error {
	// No timeout would do: the entries ahead of this record take as long as the service
	// does. So the next read starts now, and tells if the client hangs up.
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	var awaiting sync.WaitGroup
	defer awaiting.Wait()
	defer func() { _ = link.Close() }()
	if err := link.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	awaiting.Go(func() {
		if link.Await() != nil {
			cancel()
		}
	})
	verdict, err := t.propose(ctx, first)
	if err != nil {
		return err
	}
	if verdict.Grant == nil {
		return frame.Write(link, refusal(verdict))
	}

	welcome := verdict.Grant
	session.Epoch = welcome.Epoch
	// An idle client must have time to notice silence, and find the next leader.
	welcome.Patience = min(t.heartbeat(), welcome.TTL/3)
	welcome.Members = t.refreshMembers()
	return newConn(t, link, session, welcome, confirms).serve(&awaiting)
}

func refusal(v *replica.Verdict) wire.Message {
	if v.Taken != nil {
		return v.Taken
	}
	return &wire.Ended{Reason: v.Ended}
}

// awaitLeader returns the term if this node leads, and otherwise nil. During an
// election it waits a little, so that clients learn the result without polling.
func (s *Server) awaitLeader() *term {
	patience := time.NewTimer(min(s.heartbeat()/4, 250*time.Millisecond))
	defer patience.Stop()
	for {
		t, changed := s.current()
		if t != nil || s.followsLeader() {
			return t
		}
		select {
		case <-changed:
		case <-patience.C:
			return nil
		case <-s.closing.Done():
			return nil
		}
	}
}
