package clustertest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

// line is a queue of sessions, whose head is told when the one before has gone.
type line struct{ Waiting []raftonce.SessionID }

var joinLine = typed.NewCommand[struct{}, int]("join")

func newLine(string) raftonce.Service {
	return typed.NewService(new(line),
		typed.On(joinLine, func(l *line, c *raftonce.Context, _ struct{}) (int, error) {
			l.Waiting = append(l.Waiting, c.Origin().Session)
			return len(l.Waiting), nil
		}),
		typed.OnSessionEnded(func(l *line, c *raftonce.Context, s raftonce.Session, _ raftonce.EndReason) {
			if len(l.Waiting) > 1 && l.Waiting[0] == s.ID {
				l.Waiting = l.Waiting[1:]
				c.Send(l.Waiting[0], []byte(s.Name+" has gone"))
			}
		}))
}

func TestADriverSpeaksAsSeveralSessions(t *testing.T) {
	d := clustertest.NewDriver(newLine(""), time.Time{})
	join, err := joinLine.Encode(struct{}{})
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ok(err)
	for _, name := range []string{"first", "second"} {
		ok(d.As(name))
		_, err := d.Submit(join)
		ok(err)
	}
	ok(d.Restart(newLine("")))
	ok(d.As("first"))
	ok(d.Reopen())
	if events := d.Events(); len(events) != 0 {
		t.Errorf("the first got %q", events)
	}
	if place, err := joinLine.Reply(d.Submit(join)); place != 2 || err != nil {
		t.Errorf("the first came back in place %d, %v; want 2", place, err)
	}
	ok(d.As("second"))
	if events := d.Events(); len(events) != 1 || string(events[0]) != "first has gone" {
		t.Errorf("the second got %q", events)
	}
}

func TestACheckInWhichNoCommandIsUnderstoodFails(t *testing.T) {
	err := clustertest.CheckService(clustertest.Config{Service: newLine}, []byte("join"))
	if err == nil || !strings.Contains(err.Error(), "Command.Encode") {
		t.Fatalf("got %v; want advice to encode the commands", err)
	}
}
