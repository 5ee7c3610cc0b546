// Package leader is what a node does while it leads: it gathers what clients
// send into raft entries, and acks after they have applied.
//
// All that it knows lives in a term, which is born and dropped with one spell
// of leadership. It decides nothing: every verdict comes from the log.
package leader

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// drainTimeout bounds how long Close waits for the entries in flight.
	drainTimeout = 3 * time.Second
	// retryPause is the rest after a failed append, if the node still leads.
	retryPause = 5 * time.Millisecond
)

var errTermOver = fmt.Errorf("the term is over: %w", raft.ErrNotLeader)

// Config is what a Server needs.
type Config struct {
	ID       string // labels metrics
	Raft     *raft.Raft
	Machine  *replica.Machine
	Settings wire.Settings
	// Effects and Check are the user's, and may be nil.
	Effects func(context.Context, wire.EffectItem) error
	Check   func(cmd []byte) error
	// Authorize judges a client that wants a session with that name, or none.
	Authorize func(link *tcp.Conn, name string) error
	Cluster   Cluster
	WallClock func() time.Time
	Log       *slog.Logger
}

// Server runs a term whenever its node leads, and sends clients to the leader
// when it does not. It is safe for concurrent use.
type Server struct {
	Config
	// Appending is active while raft has entries of ours that have not landed.
	Appending health.Pulse

	closing   context.Context
	close     context.CancelFunc
	running   sync.WaitGroup
	raftGone  chan struct{}
	abandoned chan struct{} // closed when Close has stopped waiting for futures
	callSlots chan struct{} // holds a token for each call
	handling  chan struct{} // holds a token while a term may call Effects

	mu      sync.Mutex
	term    *term         // nil unless this node leads
	changed chan struct{} // closed and replaced when term or the known leader changes
}

// Start starts following raft's leadership.
func Start(cfg Config) *Server {
	s := &Server{
		Config:    cfg,
		changed:   make(chan struct{}),
		raftGone:  make(chan struct{}),
		abandoned: make(chan struct{}),
		handling:  make(chan struct{}, 1),
		callSlots: make(chan struct{}, maxCalls),
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.running.Go(s.follow)
	return s
}

// follow keeps s.term in step with raft. An observation only wakes it: it then
// looks at raft's state and term, so it may miss any number of them.
func (s *Server) follow() {
	// LeaderCh and NotifyCh have one reader, and belong to the user.
	woken := make(chan raft.Observation, 1)
	observer := raft.NewObserver(woken, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation, raft.PeerObservation:
			return true
		}
		return false
	})
	s.Raft.RegisterObserver(observer)
	defer s.Raft.DeregisterObserver(observer)
	defer s.setTerm(nil)

	for sp := new(spell); s.closing.Err() == nil; {
		switch {
		case s.Raft.State() == raft.Shutdown:
			close(s.raftGone)
			return
		case s.Cluster.Leads():
			if number := s.Raft.CurrentTerm(); number != sp.number {
				sp = &spell{number: number}
				sp.restores.Store(s.Machine.Restores())
			}
			s.lead(sp, woken)
		default:
			s.setTerm(nil)
			select {
			case <-woken:
			case <-s.Cluster.News():
			case <-s.closing.Done():
			}
		}
	}
}

// lead runs one term, until raft's ends or an append fails.
func (s *Server) lead(sp *spell, woken <-chan raft.Observation) {
	t := startTerm(s, sp)
	s.setTerm(t)
	for ; s.Cluster.Leads() && s.Raft.CurrentTerm() == sp.number; t.members.changed.Ring() {
		select {
		case <-woken:
		case <-s.Cluster.News():
		case <-s.closing.Done():
			return // the term drains, and ends by itself
		case <-t.ctx.Done():
			s.setTerm(nil)
			s.refused(sp, t)
			time.Sleep(retryPause)
			return
		}
	}
	t.end(errTermOver)
}

func (s *Server) setTerm(t *term) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.term = t
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) current() (*term, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term, s.changed
}

// RaftGone is closed if raft is shut down before the server is closed.
func (s *Server) RaftGone() <-chan struct{} { return s.raftGone }

// Close stops admitting, and waits for the entries in flight. Call it before
// shutting raft down, which leaves the futures of committed entries hanging
// for good. It reports whether everything has ended.
func (s *Server) Close() (drained bool) {
	defer close(s.abandoned)
	t, _ := s.current()
	s.close()
	done := make(chan struct{})
	go func() {
		s.running.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(drainTimeout):
		if t != nil {
			t.end(errTermOver)
		}
		return false
	}
}

// heartbeat is raft's heartbeat timeout.
func (s *Server) heartbeat() time.Duration { return s.Raft.ReloadableConfig().HeartbeatTimeout }

// followsLeader reports whether another node is known to lead.
func (s *Server) followsLeader() bool { return s.Cluster.Leader().ID != "" && !s.Cluster.Leads() }
