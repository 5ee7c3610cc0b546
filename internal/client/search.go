package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// stagger is how long one node gets before the next is tried as well. A frozen
// node accepts connections, so it must not be waited for alone.
const stagger = 50 * time.Millisecond

var (
	errNotLeader    = errors.New("it does not lead")
	errNoDirections = errors.New("it does not lead, and names no members")
)

// search is one run of [finder.find]. Only its attempts run on other goroutines.
type search struct {
	*finder
	hello   wire.Hello
	first   wire.Message
	welcome *wire.Welcome // nil if the client has had no session yet
	start   time.Time

	contacts map[string]*contact // by address
	held     time.Time           // no attempt starts before this, unless one fails
	crowded  backoff             // for when there is no slot
	underWay int                 // attempts
	named    string              // the leader, as a node has given it during this search
	ended    chan *attempt
	running  sync.WaitGroup
}

// contact is what a search knows of one node.
type contact struct {
	pace
	failure error // the latest
	failed  time.Time
	warned  bool      // of its other cluster
	since   time.Time // from when it has done nothing but deny the client, or be of another cluster
}

// run returns the attempt that brought a leader's answer.
func (s *search) run(ctx context.Context) (*attempt, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer s.running.Wait()
	defer cancel()
	for ctx.Err() == nil {
		var ready <-chan time.Time
		addr, due := s.next()
		if addr != "" {
			ready = at(due)
		}
		select {
		case <-ready:
			s.ask(ctx, addr)
		case a := <-s.ended:
			failure := s.judge(a)
			if failure == nil {
				return a, nil
			}
			s.fail(a, failure)
			if errors.Is(failure, errDescendant) {
				s.cluster = a.descendant // where a client that goes on opens its next session
				return nil, wire.Restored.Err()
			}
			if err := s.hopeless(); err != nil {
				return nil, err
			}
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("found no leader (%s): %w", s.report(), ctx.Err())
}

// at makes no timer for a time that has come. Under testing/synctest, Go 1.26's race
// detector can crash when two goroutines read such timers at once.
func at(due time.Time) <-chan time.Time {
	if wait := time.Until(due); wait > 0 {
		return time.After(wait)
	}
	now := make(chan time.Time)
	close(now)
	return now
}

func (s *search) contact(addr string) *contact {
	if s.contacts[addr] == nil {
		s.contacts[addr] = &contact{pace: newPace(s.welcome)}
	}
	return s.contacts[addr]
}

// next returns the node to ask next, if any, and when. Of those that are due
// together it is the likeliest.
func (s *search) next() (addr string, due time.Time) {
	for _, candidate := range s.candidates() {
		if c := s.contact(candidate); !c.spare && (addr == "" || c.due.Before(due)) {
			addr, due = candidate, c.due
		}
	}
	if due.Before(s.held) {
		due = s.held
	}
	return addr, due
}

func (s *search) ask(ctx context.Context, addr string) {
	now, greeted := time.Now(), func(bool) {}
	if s.dialer.TLS != nil {
		var free bool
		if greeted, free = takeSlot(addr, s.underWay > 0); !free {
			s.held = now.Add(s.crowded.next())
			return
		}
		s.crowded.reset()
	}
	s.held = now.Add(stagger)
	s.underWay++
	spare, timeout := s.contact(addr).begin(now, s.start)
	a := &attempt{addr: addr, spare: spare, expected: s.expected(addr)}
	_, opens := s.first.(*wire.Open)
	reopens := opens && s.cluster.known()
	s.running.Go(func() {
		bounded, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		a.err = a.greet(bounded, s.dialer, s.hello)
		if reopens && errors.Is(a.err, errOtherCluster) {
			a.err = a.askAncestry(bounded, s.dialer, s.hello)
		}
		if greeted(a.err == nil || (reached(a.err) && bounded.Err() == nil)); a.err == nil {
			a.answer, a.err = a.exchange(bounded, s.first)
		}
		select {
		case s.ended <- a:
		case <-ctx.Done():
			a.close()
		}
	})
}

// judge learns from a, and returns nil if it has a leader's answer.
func (s *search) judge(a *attempt) error {
	if a.err != nil {
		return a.err
	}
	_, resumes := s.first.(*wire.Resume)
	switch m := a.answer.(type) {
	case *wire.Welcome:
		s.learn(a.cluster, m.Members)
		return nil
	case *wire.Taken:
		return nil
	case *wire.Ended:
		// A denial is the one final answer that a follower may give, by rules that are out of date.
		// In protocol 2 it gives none for a Resume.
		if m.Reason != wire.Denied || s.welcome == nil || a.addr == s.named || (resumes && a.confirms) {
			return nil
		}
		return wire.ErrDenied
	case *wire.Redirect:
		s.learn(a.cluster, m.Members)
		// Only news ends a pause, or followers would send a crowd straight back to a busy leader.
		if m.Leader != "" && m.Leader != s.leader {
			s.contact(m.Leader).hurry()
		}
		s.leader, s.named = m.Leader, m.Leader
		if resumes && len(m.Members) == 0 { // which is how a follower denies a Resume
			return errNoDirections
		}
		return errNotLeader
	default:
		return fmt.Errorf("%w: %T before a session", wire.ErrMalformed, m)
	}
}

func (s *search) fail(a *attempt, failure error) {
	a.close()
	s.underWay--
	c := s.contact(a.addr)
	c.fail(time.Now(), a.spare, a.handshake)
	repeats := func(kind error) bool { return errors.Is(failure, kind) && errors.Is(c.failure, kind) }
	if c.failed = time.Now(); !repeats(wire.ErrDenied) && !repeats(errOtherCluster) {
		c.since = c.failed
	}
	if errors.Is(failure, errOtherCluster) && !c.warned {
		c.warned = true
		s.log.Warn("a node is of another cluster; if that has replaced ours, and this client finds no leader, make a new client", "addr", a.addr)
	}
	c.failure, s.held = failure, time.Time{}
	if a.addr == s.named && a.answer == nil {
		s.named = "" // it may come back as a follower
	}
}

// denialLasts reports whether some node denies the client, and every node has failed a
// while after that began, so that it was no blip.
func (s *search) denialLasts() bool {
	candidates := s.candidates()
	return slices.ContainsFunc(candidates, func(denier string) bool {
		c := s.contact(denier)
		return errors.Is(c.failure, wire.ErrDenied) &&
			!slices.ContainsFunc(candidates, func(addr string) bool { return s.contact(addr).failed.Sub(c.since) < maxPause })
	})
}

// clusterIsGone reports whether every address has led to another cluster for a while, and not only for one stray dial.
func (s *search) clusterIsGone() bool {
	return !slices.ContainsFunc(s.candidates(), func(addr string) bool {
		c := s.contact(addr)
		return !errors.Is(c.failure, errOtherCluster) || c.failed.Sub(c.since) < maxPause
	})
}

// hopeless returns an error if the nodes' latest failures show that to go on is of no use.
func (s *search) hopeless() error {
	var failures []error
	for _, addr := range s.candidates() {
		failures = append(failures, s.contact(addr).failure)
	}
	some := func(so func(error) bool) bool { return slices.ContainsFunc(failures, so) }
	all := func(so func(error) bool) bool { return !some(func(err error) bool { return !so(err) }) }
	is := func(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }

	var refusal *tcp.RefusedError
	switch {
	case s.welcome == nil && all(isRefusal) && errors.As(failures[0], &refusal):
		// With a session at stake, a refusal is waited out: a certificate can be renewed.
		return fmt.Errorf("%w (%s)", refusal, s.report())
	case s.denialLasts() && !some(is(errNotLeader)) && !some(is(errNoAnswer)):
		// No node is left that could lead the client to a leader, or be one that is slow.
		return wire.ErrDenied
	case s.clusterIsGone():
		s.cluster = cluster{} // a client that goes on has nothing left but to trust its addresses anew
		return fmt.Errorf("%w: its cluster is gone (%s)", wire.Restored.Err(), s.report())
	}
	return nil
}

func (s *search) report() string {
	var lines []string
	for _, addr := range slices.Sorted(maps.Keys(s.contacts)) {
		if c := s.contacts[addr]; c.failure != nil {
			lines = append(lines, fmt.Sprintf("%q: %v", addr, c.failure))
		} else if c.main {
			lines = append(lines, fmt.Sprintf("%q: %v", addr, errNoAnswer))
		}
	}
	return strings.Join(lines, "; ")
}
