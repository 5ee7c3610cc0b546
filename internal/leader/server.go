package leader

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// drainTimeout bounds how long Close waits for the entries in flight.
	drainTimeout = 3 * time.Second
	// retryPause is the rest after a failed append, if the node still leads.
	retryPause = 5 * time.Millisecond
)

// Server runs a leadership whenever its node leads, and sends clients to the leader
// when it does not. It is safe for concurrent use.
type Server struct {
	cfg       Config
	appender  *appender
	validator validator
	courier   *outbox.Courier
	callSlots chan struct{} // holds a token for each proposal, and each call in the command lane

	closing  context.Context
	close    context.CancelFunc
	running  sync.WaitGroup
	raftGone chan struct{}

	mu      sync.Mutex
	current *leadership   // nil unless this node leads
	changed chan struct{} // closed and replaced when that or the known leader changes
}

// Start starts following raft's leadership.
func Start(cfg Config) *Server {
	s := &Server{
		cfg:       cfg,
		validator: validator{maxBytes: cfg.Settings.MaxMessageBytes, check: cfg.Check, format: func() uint64 { return cfg.Machine.Progress().Versions.Format }},
		courier:   outbox.NewCourier(cfg.Outbox, cfg.Log),
		callSlots: make(chan struct{}, maxCalls),
		raftGone:  make(chan struct{}),
		changed:   make(chan struct{}),
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.appender = &appender{cfg: &s.cfg, closing: s.closing, abandoned: make(chan struct{})}
	s.running.Go(s.follow)
	return s
}

// ledTerm is what the server remembers of a raft term in which it leads. A failed append
// ends a leadership, so one term can have several.
type ledTerm struct {
	number       uint64
	restores     atomic.Uint64 // the machine's count of them, as of the last Restore record
	failingSince time.Time     // since when no append has worked; zero before the first failure
}

// follow keeps s.current in step with raft. A change only wakes it: it then
// looks at raft's state and term, so it may miss any number of them.
func (s *Server) follow() {
	defer s.setLeadership(nil)
	for term := new(ledTerm); s.closing.Err() == nil; {
		switch {
		case s.cfg.isShutDown():
			close(s.raftGone)
			return
		case s.cfg.Cluster.Leads():
			if number := s.cfg.Raft.CurrentTerm(); number != term.number {
				term = &ledTerm{number: number}
				term.restores.Store(s.cfg.Machine.Restores())
			}
			s.lead(term)
		default:
			s.setLeadership(nil)
			select {
			case <-s.cfg.Changes:
			case <-s.cfg.Cluster.News():
			case <-s.cfg.Machine.ShuttingDown():
			case <-s.closing.Done():
			}
		}
	}
}

// lead runs one leadership, until the term ends or an append fails.
func (s *Server) lead(term *ledTerm) {
	l := startLeadership(s, term)
	for s.cfg.Cluster.Leads() && s.cfg.Raft.CurrentTerm() == term.number && !s.cfg.isShutDown() {
		select {
		case <-s.cfg.Changes:
		case <-s.cfg.Cluster.News():
		case <-s.cfg.Machine.ShuttingDown():
		case <-s.closing.Done():
			return // the leadership drains, and ends by itself
		case <-l.ctx.Done():
			s.setLeadership(nil)
			s.noteFailure(term, l)
			time.Sleep(retryPause)
			return
		}
		l.clients.membersChanged.Ring()
	}
	l.end(errLeadershipOver)
}

// noteFailure is for a leadership that has ended while raft still leads. If appends have
// failed for longer than a transfer can last, the node steps aside.
func (s *Server) noteFailure(term *ledTerm, l *leadership) {
	cause := context.Cause(l.ctx)
	s.cfg.Log.Debug("an append failed", "error", cause)
	if term.failingSince.IsZero() || l.appended.Load() {
		term.failingSince = time.Now()
	}
	if time.Since(term.failingSince) < 3*s.cfg.Raft.ReloadableConfig().ElectionTimeout {
		return
	}
	term.failingSince = time.Now()
	ctx, cancel := context.WithTimeout(s.closing, drainTimeout)
	defer cancel()
	s.cfg.Log.Error("this node leads but cannot append; stepping aside if that lasts", "error", errors.Join(cause, s.cfg.Cluster.StepAside(ctx)))
}

func (s *Server) setLeadership(l *leadership) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = l
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) leadership() (_ *leadership, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.changed
}

// enter counts work that begins on a caller's goroutine among that which Close waits for,
// unless the server is closing.
func (s *Server) enter() (entered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entered = s.closing.Err() == nil; entered {
		s.running.Add(1)
	}
	return entered
}

// Ready says why the node can neither serve clients nor send them to one that
// can, or is nil.
func (s *Server) Ready() error {
	if s.cfg.Cluster.Leads() {
		switch l, _ := s.leadership(); {
		case l == nil || !l.isServing() && !l.dormant.Load():
			return errors.New("it leads, but has not appended an entry yet")
		case !l.isServing() && s.cfg.Reached() < l.inherited:
			return errors.New("it leads, but has not applied its log yet")
		}
	} else if !followsLeader(s.cfg.Cluster) {
		return errors.New("it knows of no leader")
	}
	return nil
}

// Appending is active while raft has entries of ours that have not applied.
func (s *Server) Appending() *health.Pulse { return &s.appender.pulse }

// RaftGone is closed if raft is shut down before the server is closed.
func (s *Server) RaftGone() <-chan struct{} { return s.raftGone }

// Close stops admitting, and waits for the entries in flight. Call it before
// shutting raft down, which leaves the futures of committed entries hanging
// for good. It reports whether everything has ended.
func (s *Server) Close() (drained bool) {
	defer close(s.appender.abandoned)
	s.mu.Lock()
	l := s.current
	s.close()
	s.mu.Unlock()
	done := make(chan struct{})
	go func() {
		s.running.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(drainTimeout):
		if l != nil {
			l.end(errLeadershipOver)
		}
		return false
	}
}

// errClosed matches raft's own error too, if raft has been shut down.
func (s *Server) errClosed() error {
	if s.cfg.isShutDown() {
		return errShutDown
	}
	return wire.ErrClosed
}
