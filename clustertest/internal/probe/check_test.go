package probe

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// story is a round that a test writes by hand. Session 0 is open throughout.
type story struct {
	notes     []note
	seen      seen
	handlings []handling
}

func (s story) check() error {
	c := newChecker()
	c.live[0] = true
	c.checkRound(s.notes, s.seen)
	for _, h := range s.handlings {
		c.checkEffect(h)
	}
	return errors.Join(c.violations...)
}

func result(at int64, err error) seen { return seen{deadlines: map[uint64]deadline{1: {at, err}}} }

func received(events ...uint64) seen {
	return seen{events: map[raftonce.SessionID][]uint64{0: events}}
}

func TestEachViolationIsReported(t *testing.T) {
	var (
		open, end     = note{Kind: opened, Session: 1}, note{Kind: ended, Session: 1}
		item          = note{Kind: produce, N: 1}
		timer, ring   = note{Kind: set, N: 1, At: 5}, note{Kind: fired, N: 1, Now: 5}
		rival, itRang = note{Kind: set, Key: 1, N: 2, At: 5}, note{Kind: fired, Key: 1, N: 2, Now: 5}
		inTime        = note{Kind: punctual, N: 1, At: 5, Now: 5}
		events        = []note{{Kind: event, N: 1, Done: true}, {Kind: event, N: 2, Done: true}}
	)
	for _, test := range []struct {
		want string
		story
	}{
		{"opened twice", story{notes: []note{open, open}}},
		{"ended twice", story{notes: []note{open, end, end}}},
		{"was not open", story{notes: []note{open, end, {Kind: effect, Session: 1}}}},
		{"repeated item 1", story{notes: []note{item, item}}},
		{"skipped item 2", story{notes: []note{item, {Kind: produce, N: 3}}}},
		{"item 2 was acked", story{notes: []note{item}, seen: seen{acked: 2}}},
		{"fired twice", story{notes: []note{timer, ring, ring}}},
		{"after it was cancelled", story{notes: []note{timer, {Kind: cancel, Done: true}, ring}}},
		{"or replaced", story{notes: []note{timer, {Kind: set, N: 2}, ring}}},
		{"reported false", story{notes: []note{timer, {Kind: cancel}}}},
		{"1 ns early", story{notes: []note{timer, {Kind: fired, N: 1, Now: 4}}}},
		{"timer 1 was lost or overtaken", story{notes: []note{timer, rival, itRang}}},
		{"1 ns past its deadline", story{notes: []note{{Kind: punctual, At: 5, Now: 6}}}},
		{"never applied", story{seen: result(5, nil)}},
		{"its caller was told", story{notes: []note{inTime}, seen: result(5, raftonce.ErrDeadlinePassed)}},
		{"refused before its deadline", story{notes: []note{item}, seen: result(5, raftonce.ErrDeadlinePassed)}},
		{"event 1 twice", story{notes: events, seen: received(1, 1)}},
		{"event 2 twice, out of order, or after a gap", story{notes: events, seen: received(2)}},
		{"effect 2 was lost or overtaken", story{handlings: []handling{{n: 1, id: "a"}, {n: 3, id: "c"}}}},
		{"effect 2 came twice", story{notes: []note{open, {Kind: effect, Key: 1, N: 2, Session: 1}, report(2), report(2)}}},
		{"before that of effect 4 was lost", story{notes: []note{open, {Kind: effect, Key: 1, N: 2, Session: 1}, report(4)}}},
		{"another origin", story{notes: []note{{Kind: reported, Key: 1}}}},
		{"names no link", story{notes: []note{open, {Kind: arrived, Session: 1}}}},
		{"changed its ID", story{handlings: []handling{{n: 1, id: "a"}, {n: 1, id: "b"}}}},
		{"share the ID", story{handlings: []handling{{n: 1, id: "a"}, {n: 2, id: "a"}}}},
	} {
		if err := test.check(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}

	lawful := story{
		notes:     append(events, open, item, timer, rival, ring, itRang, inTime, end),
		seen:      received(1),
		handlings: []handling{{n: 1, id: "a"}, {n: 2, id: "b"}, {n: 1, id: "a"}, {n: 3, id: "c"}},
	}
	if err := lawful.check(); err != nil {
		t.Errorf("with no violation: %v", err)
	}
}

func TestAnEffectThatIsNeverHandledIsReported(t *testing.T) {
	if err := NewLoad(nil, tempo.Tempo{Patience: time.Millisecond}, t.TempDir()).awaitEffects([]note{{N: 1}}, false); err == nil || !strings.Contains(err.Error(), "never handled") {
		t.Errorf("got %v", err)
	}
}

func report(n uint64) note { return note{Kind: reported, Key: 1, N: n, Done: true} }
