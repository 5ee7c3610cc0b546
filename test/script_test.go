package test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

// script is a list that emits what its commands tell it to, and answers queries.
// A command has steps, with ";" between them:
//
//	offer MSG
//	timer KEY DELAY MSG
//	cancel KEY        replies whether there was such a timer
//	send SESSION MSG  replies whether the event was queued
//	effect MSG
//
// A message that comes back is noted with its origin and the index of its entry.
type script struct{ *list }

func newScript() script { return script{newList()} }

func scripts(string) raftonce.Service { return newScript() }

func (s script) note(item string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, item)
}

func (s script) Apply(c *raftonce.Context, cmd []byte) (reply []byte, err error) {
	if kind := c.Origin().Kind; kind == raftonce.FromTimer || kind == raftonce.FromService {
		s.note(fmt.Sprintf("%v: %s @%d", kind, cmd, c.Index()))
		return nil, nil
	}
	reply, err = s.list.Apply(c, cmd)
	for step := range strings.SplitSeq(string(cmd), ";") {
		switch words := strings.Split(step, " "); words[0] {
		case "offer":
			c.Offer([]byte(words[1]))
		case "timer":
			delay, _ := time.ParseDuration(words[2])
			c.Schedule(words[1], c.Now().Add(delay), []byte(words[3]))
		case "cancel":
			reply = strconv.AppendBool(nil, c.Cancel(words[1]))
		case "send":
			to, _ := strconv.ParseUint(words[1], 10, 64)
			reply = strconv.AppendBool(nil, c.Send(raftonce.SessionID(to), []byte(words[2])))
		case "effect":
			c.Effect([]byte(words[1]))
		}
	}
	return reply, err
}

func (s script) Query(c *raftonce.QueryContext, query []byte) ([]byte, error) {
	switch verb, rest, _ := strings.Cut(string(query), " "); verb {
	case "count":
		return fmt.Append(nil, len(s.all())), nil
	case "index":
		return fmt.Append(nil, c.Index()), nil
	case "session":
		return fmt.Append(nil, c.Session()), nil
	case "repeat":
		times, word, _ := strings.Cut(rest, " ")
		n, err := strconv.Atoi(times)
		return []byte(strings.Repeat(word, n)), err
	case "refuse":
		return nil, &raftonce.ServiceError{Code: 7, Message: "refused"}
	case "panic":
		panic(errors.New("a bug in Query"))
	}
	return nil, raftonce.ErrUnknownCommand
}

// arrivals returns the messages that came back from this kind of origin.
func (s script) arrivals(from fmt.Stringer) (msgs []string) {
	for _, item := range s.all() {
		if rest, ok := strings.CutPrefix(item, from.String()+": "); ok {
			msg, _, _ := strings.Cut(rest, " @")
			msgs = append(msgs, msg)
		}
	}
	return msgs
}

// wantArrivals waits for as many messages as it is given, and compares them.
func (s script) wantArrivals(t testing.TB, from fmt.Stringer, want ...string) {
	t.Helper()
	harness.WaitFor(t, "messages to come back", func() bool { return len(s.arrivals(from)) >= len(want) })
	if got := s.arrivals(from); !slices.Equal(got, want) {
		t.Fatalf("from a %v came %q; want %q", from, got, want)
	}
}

func scriptOf(c *clustertest.Cluster, id string) script { return c.Service(id).(script) }

// wantArrivalsEverywhere also checks that each arrived at one index on all nodes.
func wantArrivalsEverywhere(t *testing.T, c *clustertest.Cluster, from fmt.Stringer, want ...string) {
	t.Helper()
	first := scriptOf(c, "n1")
	first.wantArrivals(t, from, want...)
	must(t, c.CheckReplicas())
	for _, id := range c.IDs() {
		scriptOf(c, id).wantArrivals(t, from, want...)
		wantItems(t, scriptOf(c, id).list, first.all()...)
	}
}

// perform runs commands that must succeed.
func perform(t testing.TB, client *raftonce.Client, cmds ...string) {
	t.Helper()
	ctx := bounded(t)
	for _, pending := range acceptAll(t, client, cmds) {
		_, err := pending.Wait(ctx)
		must(t, err)
	}
}

func wantAnswer(t testing.TB, client *raftonce.Client, query, want string) {
	t.Helper()
	if answer, err := client.Query(bounded(t), []byte(query)); err != nil || string(answer) != want {
		t.Fatalf("%q got the answer %.40q and the error %v; want %.40q", query, answer, err, want)
	}
}

// entryAt is what a leader whose clock says wall would append.
func entryAt(wall time.Time) []byte { return harness.Entry(&wire.Entry{Wall: wall.UnixNano()}) }

func setLogTime(t testing.TB, leader *raftonce.Node, to time.Time) {
	t.Helper()
	must(t, leader.Raft().Apply(entryAt(to), patience).Error())
}

// expireSessions ends every session, with no wait and so with no need of a TTL
// that a busy machine could miss. A client learns of it by its next message.
func expireSessions(t testing.TB, leader *raftonce.Node) {
	t.Helper()
	entry := &wire.Entry{Step: 2 * time.Hour, Records: []wire.Record{new(wire.Tick)}}
	must(t, leader.Raft().Apply(harness.Entry(entry), patience).Error())
}

func dialAs(t testing.TB, node *raftonce.Node, name string) *raftonce.Client {
	t.Helper()
	return dialWith(t, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Name: name})
}

func wantCause(t testing.TB, err, cause error) {
	t.Helper()
	if !errors.Is(err, cause) {
		t.Fatalf("got the error %v; want it to match %q", err, cause)
	}
}
