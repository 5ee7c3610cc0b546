package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// stagger is how long one node gets before the next is tried as well. A
	// frozen node accepts connections, so it must not be waited for alone.
	stagger = 50 * time.Millisecond
	// attemptTimeout bounds most attempts. But a leader's verdict waits behind entries
	// that take as long as the service does, so one attempt on each node gets
	// longTimeout, or as long as the search has taken.
	attemptTimeout = 5 * time.Second
	longTimeout    = time.Minute
)

var (
	errNotLeader    = errors.New("it does not lead")
	errNoDirections = errors.New("it does not lead, and names no members")
)

// finder finds the leader. One goroutine uses it at a time.
type finder struct {
	dialer  tcp.Dialer
	seeds   []string // from the user, and never forgotten
	members []string // as a node last listed them
	leader  string   // the best guess
	source  cluster  // of the node that gave members and leader
	cluster cluster  // of the first leader found
}

func newFinder(dialer tcp.Dialer, seeds []string) *finder {
	return &finder{dialer: dialer, seeds: seeds}
}

// learn takes in the members that a node of the source cluster has listed.
func (f *finder) learn(source cluster, members []string) {
	if len(members) > 0 || source != f.source {
		f.source, f.members = source, members
	}
}

// expected returns the cluster that the node at addr must be of. The user's own
// addresses are trusted until a leader has been found. One that a node gave is not:
// where the client runs, that name may lead into another cluster.
func (f *finder) expected(addr string) cluster {
	if f.cluster.known() || slices.Contains(f.seeds, addr) {
		return f.cluster
	}
	return f.source
}

// candidates lists each known address once, the likeliest first.
func (f *finder) candidates() (addrs []string) {
	for _, addr := range slices.Concat([]string{f.leader}, f.seeds, f.members) {
		if addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// attempt is what came of asking one node.
type attempt struct {
	addr    string
	long    bool
	link    *tcp.Conn
	cluster cluster
	answer  wire.Message
	err     error
}

// search is one run of find.
type search struct {
	*finder
	start    time.Time
	hello    wire.Hello
	first    wire.Message
	dialing  bool // the client has had no session yet
	attempts chan attempt
	running  sync.WaitGroup
	patience time.Duration        // before a node that has not answered is asked again
	asked    map[string]time.Time // the nodes that owe an answer
	patient  map[string]bool      // those that have a long attempt
	failures map[string]error     // the latest of each node
}

// find sends first to node after node, until a leader gives its verdict. grant
// is nil if there is no session yet.
func (f *finder) find(ctx context.Context, first wire.Message, grant *wire.Welcome) (*tcp.Conn, wire.Message, error) {
	s := &search{
		finder: f, hello: wire.Hello{Purpose: wire.ForClient}, first: first, dialing: grant == nil,
		attempts: make(chan attempt), patience: time.Second,
		start: time.Now(), asked: map[string]time.Time{}, patient: map[string]bool{}, failures: map[string]error{},
	}
	// A cluster that was restored from ours answers to our ID, so that it can say
	// what became of the session. It must not pass for ours when we open one.
	if _, resumes := first.(*wire.Resume); resumes {
		s.hello.Cluster = f.cluster.id
	}
	maxPause := 100 * time.Millisecond
	if grant != nil {
		// Once a leader is back, the session must be renewed well within its TTL.
		s.patience, maxPause = max(grant.Patience, 2*stagger), min(grant.TTL/10, time.Second)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer s.running.Wait()
	defer cancel()

	for ctx.Err() == nil {
		// The pause grows with the outage, and so adds a small share to it.
		pause := max(min(time.Since(s.start)/8, maxPause), time.Millisecond)
		if a := s.round(ctx, pause/2+rand.N(pause/2)); a != nil {
			f.leader, f.cluster = a.addr, a.cluster
			return a.link, a.answer, nil
		}
		// With a session at stake, a refusal is waited out: a certificate can be renewed.
		if refusal := new(tcp.RefusedError); grant == nil && s.allFailed(func(err error) bool { return errors.As(err, &refusal) }) {
			return nil, nil, fmt.Errorf("%w (%s)", refusal, s.report())
		}
		if s.deniedByAll() {
			return nil, nil, outcome.ErrDenied
		}
		if s.allFailed(func(err error) bool { return errors.Is(err, errOtherCluster) }) {
			return nil, nil, fmt.Errorf("%w: its cluster is gone (%s)", outcome.Ended(wire.Restored), s.report())
		}
	}
	return nil, nil, fmt.Errorf("found no leader (%s): %w", s.report(), ctx.Err())
}

// round asks each node once, and then listens for pause.
func (s *search) round(ctx context.Context, pause time.Duration) *attempt {
	tried := map[string]bool{}
	for ctx.Err() == nil {
		wait, more := pause, s.askNext(ctx, tried)
		if more {
			wait = stagger
		}
		select {
		case a := <-s.attempts:
			if s.judge(a) {
				return &a
			}
		case <-time.After(wait):
			if !more {
				return nil
			}
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *search) askNext(ctx context.Context, tried map[string]bool) bool {
	for _, addr := range s.candidates() {
		if tried[addr] || time.Since(s.asked[addr]) < s.patience {
			continue
		}
		tried[addr], s.asked[addr] = true, time.Now()
		long, expected := !s.patient[addr], s.expected(addr)
		s.patient[addr] = true
		s.running.Go(func() {
			a := s.ask(ctx, addr, expected, long)
			select {
			case s.attempts <- a:
			case <-ctx.Done():
				if a.link != nil {
					_ = a.link.Close()
				}
			}
		})
		return true
	}
	return false
}

func (s *search) ask(ctx context.Context, addr string, expected cluster, long bool) attempt {
	timeout := attemptTimeout
	if long {
		timeout = max(longTimeout, time.Since(s.start))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a := attempt{addr: addr, long: long}
	var (
		greeting []byte
		theirs   wire.Hello
	)
	if a.link, greeting, a.err = s.dialer.Dial(ctx, addr, s.hello.Encode()); a.err == nil {
		theirs, a.err = wire.DecodeHello(greeting)
	}
	if a.err == nil {
		a.cluster = clusterOf(theirs)
		a.err = expected.check(a.cluster)
	}
	if a.err != nil {
		return a
	}
	link := a.link
	stop := context.AfterFunc(ctx, func() { _ = link.Close() })
	if a.err = frame.Write(link, s.first); a.err == nil {
		a.answer, a.err = frame.Read(link, wire.MaxFrame)
	}
	if !stop() {
		a.err = errors.New("no answer")
	}
	return a
}

// judge reports whether a is a leader's verdict, and otherwise learns from it.
func (s *search) judge(a attempt) bool {
	if delete(s.asked, a.addr); a.long {
		delete(s.patient, a.addr)
	}
	if a.err == nil {
		switch m := a.answer.(type) {
		case *wire.Welcome:
			s.learn(a.cluster, m.Members)
			return true
		case *wire.Taken:
			return true
		case *wire.Ended:
			// A denial is the one verdict that a follower may give, by rules that are out of date.
			if m.Reason != wire.Denied || s.dialing || a.addr == s.leader {
				return true
			}
			a.err = outcome.ErrDenied
		case *wire.Redirect:
			s.learn(a.cluster, m.Members)
			if s.leader, a.err = m.Leader, errNotLeader; len(m.Members) == 0 {
				a.err = errNoDirections
			}
		default:
			a.err = fmt.Errorf("%w: %T before a session", wire.ErrMalformed, m)
		}
	}
	if a.link != nil {
		_ = a.link.Close()
	}
	s.failures[a.addr] = a.err
	return false
}

// allFailed reports whether every node's latest failure is of one kind.
func (s *search) allFailed(so func(error) bool) bool {
	return !slices.ContainsFunc(s.candidates(), func(addr string) bool { return !so(s.failures[addr]) })
}

// deniedByAll reports whether a node has denied the client, and no other is left
// that could lead it to a leader.
func (s *search) deniedByAll() bool {
	denied := func(addr string) bool { return errors.Is(s.failures[addr], outcome.ErrDenied) }
	return slices.ContainsFunc(s.candidates(), denied) &&
		s.allFailed(func(err error) bool { return err != nil && !errors.Is(err, errNotLeader) })
}

func (s *search) report() string {
	for addr := range s.asked {
		if s.failures[addr] == nil {
			s.failures[addr] = errors.New("no answer")
		}
	}
	var lines []string
	for _, addr := range slices.Sorted(maps.Keys(s.failures)) {
		lines = append(lines, fmt.Sprintf("%q: %v", addr, s.failures[addr]))
	}
	return strings.Join(lines, "; ")
}
