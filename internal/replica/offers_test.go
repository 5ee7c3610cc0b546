package replica_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/raftonce/raftonce/fsm"
)

func TestAFloodOfOffersArrivesInOrderOverSeveralEntries(t *testing.T) {
	const offers, perEntry = 10_000, 4096 // the bound is part of the log's format
	want := []string{"flood"}
	for i := range offers {
		want = append(want, strconv.Itoa(i))
	}
	n := newNode(t, &list{apply: func(c *fsm.Context, _ []byte) ([]byte, error) {
		for _, offer := range want[1:] {
			c.Offer([]byte(offer))
		}
		return nil, nil
	}})
	n.commit(batch(n.open(1), 0, 1, "flood"))

	for delivered := 0; delivered < offers; delivered += perEntry {
		n = blankNode(t, &list{}).load(n.save())
		if p := n.Progress(); p.Offers != offers-delivered || p.Backlog <= p.Offers {
			t.Fatalf("after %d deliveries, %d offers wait, at a cost of %d", delivered, p.Offers, p.Backlog)
		}
		n.commit()
	}
	n.commit()
	if p := n.Progress(); !slices.Equal(n.service.commands, want) || p.Offers != 0 || p.Backlog != 0 {
		t.Errorf("ran %d commands of %d, or out of order; %d wait, at a cost of %d", len(n.service.commands), len(want), p.Offers, p.Backlog)
	}
}

func TestAServiceThatAnswersItselfForEverGetsOneTurnAnEntry(t *testing.T) {
	n := newNode(t, &list{apply: func(c *fsm.Context, cmd []byte) ([]byte, error) {
		if cmd[0] == 'o' {
			c.Offer(append(cmd, '+'))
		}
		return nil, nil
	}})
	s := n.open(1)
	n.commit(batch(s, 0, 1, "o"))
	n.commit(batch(s, 0, 2, "a"))
	n.commit(batch(s, 0, 3, "b"))
	n.expectRun("o", "o+", "a", "o++", "b")
}

func TestAnErrorUndoesNoOfferAndIsCountedIfNobodyHearsIt(t *testing.T) {
	n := newNode(t, &list{apply: func(c *fsm.Context, cmd []byte) ([]byte, error) {
		if string(cmd) == "a" {
			c.Offer([]byte("offer"))
		}
		return nil, errors.New("no")
	}})
	s := n.open(1)
	for range 3 {
		n.expectAcks(batch(s, 0, 1, "a"), "1:no")
	}
	n.expectRun("a", "offer")
	if got := n.Progress().Failures; got != 1 {
		t.Errorf("counted %d failures; want the offer's alone", got)
	}
}

func TestAnEmptyOfferLooksTheSameAfterARestore(t *testing.T) {
	// JSON, for one, tells a nil slice from an empty one.
	service := func() *list {
		return &list{apply: func(c *fsm.Context, cmd []byte) ([]byte, error) {
			c.Offer([]byte{})
			return json.Marshal(cmd)
		}}
	}
	n := newNode(t, service())
	n.commit(batch(n.open(1), 0, 1, "a"))
	restored := blankNode(t, service()).load(n.save())
	n.commit()
	restored.commit()
	if got, want := restored.Progress().Hash, n.Progress().Hash; got != want {
		t.Errorf("the restored replica's hash is %x; the other's is %x", got, want)
	}
}
