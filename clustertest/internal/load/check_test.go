package load

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce"
)

// story is a history and a ledger that a test writes by hand.
type story struct {
	*History
	ledger  []line
	held    [registers]uint64
	picture string
}

func (s *story) call(key string) *call {
	return s.again(s.newCommand(nil, key, true))
}

func (s *story) again(cmd *command) *call {
	time.Sleep(time.Millisecond) // on a fake clock, so that calls do not overlap
	c := s.begin(1, cmd)
	c.accepted, c.err = true, raftonce.ErrUnknownOutcome
	return c
}

func (s *story) apply(c *call) (reply []byte) {
	previous := s.held[c.id%registers]
	s.held[c.id%registers], reply = c.id, fmt.Append(nil, previous, ":")
	s.ledger = append(s.ledger, line{ID: c.id, Previous: previous, Sum: sum(reply, nil)})
	return reply
}

func (s *story) ack(c *call)     { s.finish(c, s.apply(c), nil) }
func (s *story) deliver(c *call) { s.ledger = append(s.ledger, line{ID: c.id, Delivery: true}) }

func (s *story) endRound() error {
	defer func() { s.ledger = nil }()
	return errors.Join(s.check(s.ledger, s.picture)...)
}

func tell(t *testing.T, plot func(*story)) (err error) {
	picture := filepath.Join(t.TempDir(), "history.html")
	synctest.Test(t, func(*testing.T) {
		s := &story{History: NewHistory(), picture: picture}
		plot(s)
		err = s.endRound()
	})
	if _, missing := os.Stat(picture); (missing == nil) != strings.Contains(fmt.Sprint(err), picture) {
		t.Errorf("the picture (%v) does not go with the error %v", missing, err)
	}
	return err
}

func TestEachViolationIsReported(t *testing.T) {
	for want, plot := range map[string]func(*story){
		"applied twice":                     func(s *story) { c := s.call(""); s.ack(c); s.apply(c) },
		"applied after it had been settled": func(s *story) { c := s.call(""); s.ack(c); _ = s.endRound(); s.apply(c) },
		"both applied with the key":         func(s *story) { s.ack(s.call("k")); s.ack(s.call("k")) },
		"acked, but never applied":          func(s *story) { s.finish(s.call(""), []byte("0:"), nil) },
		"not what the service returned":     func(s *story) { c := s.call(""); s.finish(c, append(s.apply(c), '?'), nil) },
		"applied, but its caller was told":  func(s *story) { c := s.call(""); s.apply(c); c.err = raftonce.ErrNotApplied },
		"an error of 0 classes":             func(s *story) { s.call("").err = os.ErrClosed },
		"an error of 2 classes":             func(s *story) { c := s.call(""); c.err = errors.Join(c.err, raftonce.ErrNotApplied) },
		"was not accepted":                  func(s *story) { s.call("").accepted = false },
		"was not called unknown":            func(s *story) { s.call("").impatience = raftonce.ErrNotApplied },
		"left a hole":                       func(s *story) { s.call(""); s.ack(s.call("")) },
		"applied out of order":              func(s *story) { a, b := s.call(""), s.call(""); s.ack(b); s.ack(a) },
		"arrived twice":                     func(s *story) { c := s.call(""); s.ack(c); s.deliver(c); s.deliver(c) },
		"lost or overtaken":                 func(s *story) { a, b := s.call(""), s.call(""); s.ack(a); s.ack(b); s.deliver(b) },
		"is not linearizable": func(s *story) {
			c := s.call("")
			s.ack(c)
			s.call("") // lets time pass
			s.noteReading(reading{register: c.id % registers, start: s.now(), end: s.now()})
		},
		"not linearizable": func(s *story) {
			early := s.call("a")
			s.finish(early, nil, nil)
			s.lastID += registers - 1
			s.ack(s.call("b")) // which began after that ack, yet ran first
			early.reply = s.apply(early)
		},
	} {
		t.Run(want, func(t *testing.T) {
			if err := tell(t, plot); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestReplaysAndLateCommandsAreNoViolation(t *testing.T) {
	err := tell(t, func(s *story) {
		keyed := s.call("k")
		s.ack(keyed)
		s.finish(s.again(keyed.command), keyed.reply, nil)
		s.again(keyed.command).err = raftonce.ErrNotApplied
		late := s.call("")
		s.call("")
		if err := s.endRound(); err != nil {
			t.Error(err)
		}
		if want := (Totals{Commands: 1, Replays: 1, NotApplied: 1, Unknown: 2}); s.Totals != want || len(s.commands) != 2 {
			t.Errorf("counted %+v and kept %d commands, want %+v and 2", s.Totals, len(s.commands), want)
		}
		s.apply(late)
		s.deliver(keyed)
		s.deliver(late)
	})
	if err != nil {
		t.Error(err)
	}
}

func TestRoundInWhichTheServiceKnowsNoCommandFails(t *testing.T) {
	h := NewHistory()
	_, unknown := prefix(0, nil, raftonce.ErrUnknownCommand)
	ack := func(err error) { h.finish(h.begin(1, h.newCommand(nil, "", false)), nil, err) }
	for range minUnknown {
		ack(&raftonce.ServiceError{Message: unknown.Error()})
	}
	if v := h.checkUnderstood(); len(v) != 1 || !strings.Contains(v[0].Error(), "Command.Encode") {
		t.Errorf("got %v; want advice to encode the commands", v)
	}
	ack(nil)
	if v := h.checkUnderstood(); len(v) > 0 {
		t.Errorf("with one command understood, got %v", v)
	}
}
