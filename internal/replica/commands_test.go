package replica_test

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

func TestACopyGetsTheFirstReplyAndDoesNotRun(t *testing.T) {
	n := newNode(t, &list{})
	s, other := n.open(1), n.open(2)
	n.expectAcks(batch(s, 0, 1, "a", "b"), "1:1", "2:2")
	n.expectAcks(batch(other, 0, 1, "x"), "1:3")
	n.expectAcks(batch(s, 0, 1, "a", "b", "c"), "1:1", "2:2", "3:4")
	n.expectRun("a", "b", "x", "c")
	if p := n.Progress(); p.Commands != 4 || p.Duplicates != 2 {
		t.Errorf("counted %d commands and %d duplicates; want 4 and 2", p.Commands, p.Duplicates)
	}
}

func TestACopyThatArrivesAfterItsReplyWasCollectedIsIgnored(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	n.expectAcks(batch(s, 0, 1, "a", "b", "c"), "1:1", "2:2", "3:3")
	n.expectAcks(batch(s, 3, 0))
	n.expectAcks(batch(s, 0, 1, "a"))
	n.expectAcks(batch(s, 0, 2, "b", "c", "d"), "4:4")
	n.expectRun("a", "b", "c", "d")
}

func TestACommandAfterAHoleWaitsForItToBeFilled(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	for _, first := range []uint64{2, 1<<32 + 1, math.MaxUint64 - wire.MaxWindow} {
		if v := n.expectAcks(batch(s, 0, first, "early", "earlier")); !errors.Is(v.Stopped, session.ErrGap) {
			t.Errorf("number %d was stopped by %v", first, v.Stopped)
		}
	}
	n.expectAcks(batch(s, 0, 1, "a", "b"), "1:1", "2:2")
	n.expectRun("a", "b")
}

func TestNumbersCarryOnPast32Bits(t *testing.T) {
	// No test can send four billion commands, so the session comes from a snapshot.
	const floor = 1<<32 - 2
	s := wire.Session{ID: [16]byte{1}, Epoch: 1<<32 + 1}
	n := blankNode(t, &list{}).load(snapshotOf(t,
		&wire.Head{Settings: settings, LastEpoch: s.Epoch},
		&wire.SessionItem{Session: s, TTL: settings.SessionTTL, Floor: floor}))

	acks := []string{"4294967295:1", "4294967296:2", "4294967297:3"}
	n.expectAcks(batch(s, floor, floor+1, "a", "b", "c"), acks...)
	n = blankNode(t, &list{}).load(n.save())
	n.expectAcks(batch(s, floor, floor+1, "a", "b", "c"), acks...)
	n.expectAcks(batch(s, 1<<32, 1, "number 1 again"))
	n.expectAcks(batch(s, 1<<32, floor+1, "a", "b", "c"), acks[2])
	n.expectRun("a", "b", "c")
}

func TestAFullWindowRunsNothingUntilItsFloorRises(t *testing.T) {
	byCount, byBytes := settings, settings
	byCount.WindowCommands = 2
	byBytes.WindowBytes = len(wire.Reply{Body: []byte("1")}.Encode()) + 1
	for _, tight := range []*wire.Settings{&byCount, &byBytes} {
		n := newNode(t, &list{})
		n.commit(tight)
		s := n.open(1)
		if v := n.expectAcks(batch(s, 0, 1, "a", "b", "c"), "1:1", "2:2"); !errors.Is(v.Stopped, session.ErrWindowFull) {
			t.Errorf("with %+v, stopped by %v", tight, v.Stopped)
		}
		n.expectRun("a", "b")
		n.expectAcks(batch(s, 1, 2, "b", "c"), "2:2", "3:3")
	}
}

func TestARefusalUsesUpItsNumberAndNeverHidesAFirstReply(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	n.expectAcks(batch(s, 0, 1, "a"), "1:1")
	standIns := batch(s, 0, 1)
	for range 2 {
		standIns.Commands.Add((&wire.Command{Refusal: wire.RefusedTooLarge, Body: []byte("why")}).Encode())
	}
	refused := "2:" + ack.NotApplied(errors.New("why")).Error()
	n.expectAcks(standIns, "1:1", refused)
	n.expectAcks(batch(s, 1, 2, "b", "c"), refused, "3:2")
	n.expectRun("a", "c")
}

func TestAnOversizedReplyOrOfferFailsItsCommandWhichHasApplied(t *testing.T) {
	largest := strings.Repeat("x", settings.MaxMessageBytes)
	n := newNode(t, &list{apply: func(c *fsm.Context, cmd []byte) ([]byte, error) {
		switch string(cmd) {
		case "reply":
			return []byte(largest + "x"), nil
		case "offer":
			c.Offer([]byte(largest + "x"))
			c.Offer([]byte(largest))
		}
		return []byte(largest), nil
	}})
	s := n.open(1)
	replies := n.judge(batch(s, 0, 1, "reply", "offer", "fine")).Acks.Replies
	for _, reply := range replies[:2] {
		var applied *ack.ServiceError
		if _, err := n.seen(reply); !errors.As(err, &applied) || !errors.Is(err, wire.ErrTooLarge) {
			t.Errorf("got %#v", err)
		}
	}
	n.expectAcks(batch(s, 2, 3, "fine"), "3:"+largest)
	n.expectRun("reply", "offer", "fine", largest)
}

func TestAServiceMayKeepAndChangeItsCommandAndReuseItsBuffers(t *testing.T) {
	var kept [][]byte
	buffer := make([]byte, 0, 16)
	n := newNode(t, &list{apply: func(c *fsm.Context, cmd []byte) ([]byte, error) {
		if c.Origin().Kind == fsm.FromSession {
			c.Offer(append(append(buffer, "o"...), cmd...))
		}
		reply := append(append(buffer, "r"...), cmd...)
		copy(cmd, bytes.ToUpper(cmd))
		kept = append(kept, append(cmd, '!'))
		return reply, nil
	}})
	s := n.open(1)
	sent := batch(s, 0, 1, "a", "b")
	n.expectAcks(sent, "1:ra", "2:rb")
	// Raft may yet send this entry to a follower.
	entry := n.log[len(n.log)-1].Data
	if !bytes.Equal(entry, harness.Entry(&wire.Entry{Records: []wire.Record{sent}})) {
		t.Errorf("the entry has become %q", entry)
	}
	clear(entry)

	view := n.view()
	n.expectAcks(sent, "1:ra", "2:rb")
	n.expectRun("a", "b", "oa", "ob")
	if got := string(bytes.Join(kept, nil)); got != "A!B!OA!OB!" {
		t.Errorf("the kept commands have become %q", got)
	}

	var to sink
	if err := view.Persist(&to); err != nil {
		t.Fatal(err)
	}
	restored := blankNode(t, &list{}).load(to.Bytes())
	restored.commit()
	restored.expectRun("a", "b", "oa", "ob")
}

func TestReplicasThatReplyOrOfferDifferentlyHaveDifferentHashes(t *testing.T) {
	hash := func(reply, offer string) uint64 {
		n := newNode(t, &list{apply: func(c *fsm.Context, _ []byte) ([]byte, error) {
			c.Offer([]byte(offer))
			return []byte(reply), nil
		}})
		n.commit(batch(n.open(1), 0, 1, "a"))
		return n.Progress().Hash
	}
	usual, same, otherReply, otherOffer := hash("r", "o"), hash("r", "o"), hash("x", "o"), hash("r", "x")
	if same != usual || otherReply == usual || otherOffer == usual {
		t.Errorf("the hashes are %x and %x; with another reply %x, and with another offer %x", usual, same, otherReply, otherOffer)
	}
}
