package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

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

// Serve talks to one client until the connection or the leadership ends.
func (s *Server) Serve(link *tcp.Conn, greeting Greeting) {
	err := s.serve(link, greeting)
	if errors.Is(err, wire.ErrMalformed) || errors.Is(err, tcp.ErrFrameTooLarge) {
		s.cfg.Log.Warn("closed a client's connection", "from", link.Remote(), "error", err)
	} else if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		s.cfg.Log.Debug("a client's connection ended", "from", link.Remote(), "error", err)
	}
}

func (s *Server) serve(link *tcp.Conn, greeting Greeting) error {
	if err := link.SetReadDeadline(time.Now().Add(greetTimeout)); err != nil {
		return err
	}
	first, err := link.ReadMessage(maxFirstFrame)
	if err != nil {
		return err
	}
	var (
		record wire.Record
		id     [16]byte
		name   string
	)
	switch m := first.(type) {
	case *wire.Open:
		record, id, name = m, m.ID, m.Name
	case *wire.Resume:
		record, id, name = m, m.ID, m.Name
	default:
		return fmt.Errorf("%w: %T before a session", wire.ErrMalformed, m)
	}

	if s.cfg.Authorize(link, name) != nil {
		return link.WriteMessage(s.denial(first, greeting.MayLead))
	}
	l := s.awaitLeader()
	if l == nil || !greeting.MayLead {
		leader, members := addresses(s.cfg.Cluster)
		return link.WriteMessage(&wire.Redirect{Leader: leader, Members: members})
	}
	return l.serveSession(link, record, id, greeting.Confirms)
}

// denial returns the answer to a client that is not authorized. A follower's rules may
// be out of date, so it leaves the end of a session to the leader. It gives no address.
func (s *Server) denial(first wire.Message, mayLead bool) wire.Message {
	if _, resumes := first.(*wire.Resume); resumes && (!mayLead || s.awaitLeader() == nil) {
		return new(wire.Redirect)
	}
	return &wire.Ended{Reason: wire.Denied}
}

// serveSession asks the log for its verdict on an Open or a Resume, and serves the session.
func (l *leadership) serveSession(link *tcp.Conn, first wire.Record, id [16]byte, confirms bool) error {
	// No timeout would do: the entries ahead of this record take as long as the service
	// does. So the next read starts now, and tells if the client hangs up.
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	var firstByte sync.WaitGroup
	defer firstByte.Wait()
	defer func() { _ = link.Close() }()
	if err := link.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	firstByte.Go(func() {
		if link.Await() != nil {
			cancel()
		}
	})
	select {
	case <-l.want():
	case <-ctx.Done():
		return ctx.Err()
	}
	o := l.control(ctx, first)
	switch {
	case errors.Is(o.cause, wire.ErrNotEnabled):
		return link.WriteMessage(&wire.Ended{Reason: wire.NotEnabled})
	case o.cause != nil:
		return o.cause
	case o.verdict.Taken != nil:
		return link.WriteMessage(o.verdict.Taken)
	case o.verdict.Welcome == nil:
		return link.WriteMessage(&wire.Ended{Reason: o.verdict.EndReason})
	}
	welcome := o.verdict.Welcome
	// An idle client must have time to notice silence, and find the next leader.
	welcome.Patience = min(l.server.heartbeat(), welcome.TTL/3)
	welcome.Members = l.clients.refreshMembers()
	return newConn(l, link, id, welcome, confirms).serve(l.ctx, &firstByte)
}

// awaitLeader returns the leadership if this node leads, and otherwise nil. During an
// election it waits a little, so that clients learn the result without polling.
func (s *Server) awaitLeader() *leadership {
	patience := time.NewTimer(min(s.heartbeat()/4, 250*time.Millisecond))
	defer patience.Stop()
	for {
		l, changed := s.leadership()
		if l != nil || followsLeader(s.cfg.Cluster) {
			return l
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

// heartbeat is raft's heartbeat timeout.
func (s *Server) heartbeat() time.Duration { return s.cfg.Raft.ReloadableConfig().HeartbeatTimeout }
