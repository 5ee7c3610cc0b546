package client

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestReconnectingResumesTheSessionAndResendsFromTheFloor(t *testing.T) {
	n := newNode(t, welcomeAll)
	pendings := accept(t, dial(t, n.addr), 3)
	first := harness.Receive(t, "a connection", n.calls)
	first.wantCommands(1, 3)
	first.send(acks(1, "a"))
	wantReplies(t, pendings[:1], "a")
	must(t, first.link.Close())

	second := harness.Receive(t, "a connection", n.calls)
	want := wire.Resume{Session: wire.Session{ID: first.first.(*wire.Open).ID, Epoch: 7}, Floor: 1}
	if got, ok := second.first.(*wire.Resume); !ok || got.Session != want.Session || got.Floor != want.Floor {
		t.Fatalf("the client came back with %+v; want %+v", second.first, want)
	}
	second.wantCommands(2, 3)
	second.send(acks(1, "repeated", "b", "c"))
	wantReplies(t, pendings, "a", "b", "c")
}

func TestAckThatCannotBeRightSettlesNothing(t *testing.T) {
	for name, m := range map[string]wire.Message{
		"out of order": acks(2, "wrong"),
		"never sent":   acks(3, "wrong"),
		"undecodable":  &wire.Acks{First: 1, Replies: [][]byte{{0xff}}},
		"not an ack":   &wire.Redirect{},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, welcomeAll)
			pendings := accept(t, dial(t, n.addr), 2)
			first := harness.Receive(t, "a connection", n.calls)
			first.wantCommands(1, 2)
			first.send(m)

			second := harness.Receive(t, "a connection", n.calls)
			second.wantCommands(1, 2)
			second.send(acks(1, "a", "b"))
			wantReplies(t, pendings, "a", "b")
		})
	}
}

func TestEndOfASessionTellsWhatWasSentFromWhatWasNot(t *testing.T) {
	verdict := make(chan wire.Message)
	resuming := make(chan struct{}, 100)
	n := newNode(t, func(first wire.Message) wire.Message {
		if _, opens := first.(*wire.Open); opens {
			return welcome()
		}
		resuming <- struct{}{}
		<-verdict
		return &wire.Ended{Reason: wire.Expired}
	})
	c := dial(t, n.addr)
	sent := accept(t, c, 1)[0]
	first := harness.Receive(t, "a connection", n.calls)
	first.wantCommands(1, 1)
	must(t, first.link.Close())
	harness.Receive(t, "a connection", resuming)
	unsent := accept(t, c, 1)[0]
	close(verdict)
	harness.Receive(t, "the client to end", c.Done())

	_, sentErr := sent.Result()
	_, unsentErr := unsent.Result()
	_, laterErr := c.Submit(bounded(t), &wire.Command{})
	for what, got := range map[string]struct{ err, class error }{
		"sent":   {sentErr, ack.ErrUnknownOutcome},
		"unsent": {unsentErr, ack.ErrNotApplied},
		"later":  {laterErr, ack.ErrNotApplied},
		"Flush":  {c.Flush(bounded(t)), ack.ErrUnknownOutcome},
	} {
		both := errors.Is(got.err, ack.ErrUnknownOutcome) && errors.Is(got.err, ack.ErrNotApplied)
		if both || !errors.Is(got.err, got.class) || !errors.Is(got.err, wire.ErrSessionExpired) {
			t.Errorf("%s: got %v; want %v", what, got.err, got.class)
		}
	}
}

func TestLeaderThatFallsSilentIsLeft(t *testing.T) {
	n := newNode(t, func(wire.Message) wire.Message {
		w := welcome()
		w.Patience = 20 * time.Millisecond
		return w
	})
	accept(t, dial(t, n.addr), 1)
	harness.Receive(t, "a connection", n.calls)
	if next := harness.Receive(t, "a connection", n.calls); !isResume(next.first) {
		t.Fatalf("the client came back with %T", next.first)
	}
}

func TestFrameThatTakesLongerThanThePatienceIsWaitedFor(t *testing.T) {
	const patience = time.Second
	n := newNode(t, func(wire.Message) wire.Message {
		w := welcome()
		w.Patience = patience
		return w
	})
	pendings := accept(t, dial(t, n.addr), 1)
	leader := harness.Receive(t, "a connection", n.calls)
	leader.wantCommands(1, 1)
	reply := strings.Repeat("slow", 25)
	whole := tcp.AppendMessage(nil, acks(1, reply))
	drip := time.Tick(2 * patience / time.Duration(len(whole)))
	for b := range slices.Chunk(whole, 1) {
		<-drip
		must(t, leader.link.WriteFrames(b))
	}
	wantReplies(t, pendings, reply)
}

func isResume(m wire.Message) bool {
	_, ok := m.(*wire.Resume)
	return ok
}

func TestCloseIsNoExpiryWhenTheAnswerToGoodbyeIsLost(t *testing.T) {
	n := newNode(t, welcomeOnce)
	c := dial(t, n.addr)
	first := harness.Receive(t, "a connection", n.calls)
	go c.Close()
	expect[*wire.Goodbye](first)
	must(t, first.link.Close())

	harness.Receive(t, "the client to end", c.Done())
	if err := c.Err(); !errors.Is(err, wire.ErrClosed) {
		t.Fatalf("Err is %v", err)
	}
}
