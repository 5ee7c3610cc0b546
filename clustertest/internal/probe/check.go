package probe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/raftonce/raftonce"
)

// maxViolations bounds those of one round: a fault tends to repeat.
const maxViolations = 8

// Totals counts what has been checked.
type Totals struct {
	Items, Late, Timers, Events, Effects, Reports, Sessions int
}

// seen is what the clients were told in one round.
type seen struct {
	acked     uint64 // the highest item
	restored  error  // an ErrRestored
	deadlines map[uint64]deadline
	events    map[raftonce.SessionID][]uint64
}

func newSeen() seen {
	return seen{deadlines: map[uint64]deadline{}, events: map[raftonce.SessionID][]uint64{}}
}

// A deadline is the result of a command that had one.
type deadline struct {
	at  int64
	err error
}

// checker is a model of what the library owes the service and its clients. It
// holds only what is still open.
type checker struct {
	Totals     Totals
	violations []error

	item        uint64 // the last to apply
	timers      []note // in the order in which they must fire
	live        map[raftonce.SessionID]bool
	lastSession raftonce.SessionID

	lanes [lanes]laneModel

	// The messages of a link, each in the order of this cluster's history.
	Posted, Arrived []uint64
}

func newChecker() *checker { return &checker{live: map[raftonce.SessionID]bool{}} }

func (c *checker) fail(format string, args ...any) {
	if len(c.violations) < maxViolations {
		c.violations = append(c.violations, fmt.Errorf(format, args...))
	}
}

// checkRound takes the notes since the last round, which cover every call in s.
func (c *checker) checkRound(notes []note, s seen) {
	for _, n := range notes {
		c.checkSession(n)
		c.checkItem(n)
		c.checkTimer(n)
		c.checkReport(n)
		c.noteMessage(n)
	}
	if s.restored != nil {
		c.fail("nobody has restored the cluster, but a client of the kit got: %w", s.restored)
	}
	if s.acked > c.item {
		c.fail("item %d was acked, but the last to apply is %d", s.acked, c.item)
	}
	c.checkDeadlines(notes, s.deadlines)
	c.checkEvents(notes, s.events)
}

func (c *checker) checkSession(n note) {
	switch {
	case n.Kind == fired || n.Kind == reported:
	case n.Kind == opened:
		if n.Session <= c.lastSession {
			c.fail("session %d opened twice, or after session %d", n.Session, c.lastSession)
		}
		c.live[n.Session], c.lastSession = true, n.Session
		c.Totals.Sessions++
	case n.Kind == ended:
		if !c.live[n.Session] {
			c.fail("session %d ended twice, or without having opened", n.Session)
		}
		delete(c.live, n.Session)
	case !c.live[n.Session]:
		c.fail("session %d ran a command while, by its notices, it was not open", n.Session)
	}
}

func (c *checker) checkItem(n note) {
	switch {
	case n.Kind != produce:
		return
	case n.N <= c.item:
		c.fail("the producer repeated item %d", n.N)
	case n.N > c.item+1:
		c.fail("the producer skipped item %d", c.item+1)
	}
	c.item = n.N
	c.Totals.Items++
}

func (c *checker) checkTimer(n note) {
	if n.Kind != set && n.Kind != cancel && n.Kind != fired {
		return
	}
	i := slices.IndexFunc(c.timers, func(t note) bool { return t.Key == n.Key })
	switch {
	case n.Kind == set:
	case n.Kind == cancel:
		if n.Done != (i >= 0) {
			c.fail("cancelling the timer under key %d reported %t", n.Key, n.Done)
		}
	case i < 0 || c.timers[i].N != n.N:
		c.fail("timer %d fired twice, or after it was cancelled or replaced", n.N)
	case n.Now < c.timers[i].At:
		c.fail("timer %d fired %d ns early", n.N, c.timers[i].At-n.Now)
	case i > 0:
		c.fail("timer %d was lost or overtaken", c.timers[0].N)
	default:
		c.Totals.Timers++
	}
	if i >= 0 {
		c.timers = slices.Delete(c.timers, i, i+1)
	}
	if n.Kind == set {
		c.timers = append(c.timers, n)
		slices.SortStableFunc(c.timers, func(a, b note) int { return cmp.Compare(a.At, b.At) })
	}
}

func (c *checker) checkDeadlines(notes []note, results map[uint64]deadline) {
	applied, now := map[uint64]bool{}, int64(0)
	for _, n := range notes {
		if now = n.Now; n.Kind != punctual {
			continue
		}
		if applied[n.N] = true; n.Now > n.At {
			c.fail("request %d applied %d ns past its deadline", n.N, n.Now-n.At)
		}
	}
	for n, result := range results {
		switch late := errors.Is(result.err, raftonce.ErrDeadlinePassed); {
		case result.err == nil && !applied[n]:
			c.fail("request %d was acked in time, but never applied", n)
		case late && applied[n]:
			c.fail("request %d applied, but its caller was told: %w", n, result.err)
		case late && result.at >= now:
			c.fail("request %d was refused before its deadline", n)
		case late:
			c.Totals.Late++
		}
	}
}

// checkEvents lets a session miss its last events. A subscriber whose session
// lasts waits for those itself.
func (c *checker) checkEvents(notes []note, received map[raftonce.SessionID][]uint64) {
	sent := map[raftonce.SessionID][]uint64{}
	for _, n := range notes {
		if n.Kind == event && n.Done {
			sent[n.Session] = append(sent[n.Session], n.N)
		}
	}
	for session, events := range received {
		for i, got := range events {
			if i >= len(sent[session]) || got != sent[session][i] {
				c.fail("session %d got event %d twice, out of order, or after a gap", session, got)
				break
			}
			c.Totals.Events++
		}
	}
}
