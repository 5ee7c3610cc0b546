package replica_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

// refusing returns a node at a format, whose service answers every command with err.
func refusing(t *testing.T, format uint64, err error) *node {
	n := blankNode(t, &list{apply: func(*fsm.Context, []byte) ([]byte, error) { return nil, err }})
	roomy := settings
	roomy.KeyRetention, roomy.MaxKeys, roomy.MaxKeyBytes, roomy.MaxMessageBytes = time.Hour, 100, 1500, 8<<10
	n.commit(&roomy, &wire.Versions{Format: format})
	return n
}

func worded(length int, letter string) error { return errors.New(strings.Repeat(letter, length)) }

func TestOnlyAShortErrorsWordingIsLeftOutOfTheHash(t *testing.T) {
	for name, test := range map[string]struct {
		format uint64
		a, b   error
		agree  bool
	}{
		"short texts":          {2, worded(1, "a"), worded(4<<10-1, "b"), true},
		"long texts":           {2, worded(4<<10, "a"), worded(4<<10, "b"), false},
		"at format 1":          {1, worded(1, "a"), worded(1, "b"), false},
		"codes":                {2, &ack.ServiceError{Code: 1, Message: "a"}, &ack.ServiceError{Code: 2, Message: "a"}, false},
		"an error and a reply": {2, worded(0, ""), nil, false},
		"unknown and refused":  {2, wire.ErrUnknownCommand, errors.New(wire.ErrUnknownCommand.Error()), false},
	} {
		a, b := refusing(t, test.format, test.a), refusing(t, test.format, test.b)
		a.commit(keyed("k")...)
		b.commit(keyed("k")...)
		if agree := a.Progress().Hash == b.Progress().Hash; agree != test.agree {
			t.Errorf("%s: the hashes are equal: %t", name, agree)
		}
	}
}

func TestWindowsAndKeysFillAtTheSameCommandWhateverTheWording(t *testing.T) {
	terse, wordy := refusing(t, 2, worded(1, "a")), refusing(t, 2, worded(4000, "b"))
	fill := func(n *node, first uint64, keys ...string) {
		n.commit(batch(wire.Session{ID: [16]byte{1}, Epoch: 1}, 0, first, "a", "b", "c"))
		n.commit(keyed(keys...)...)
	}
	for _, n := range []*node{terse, wordy} {
		n.open(1)
		fill(n, 1, "1", "2")
		n.load(n.save())
		fill(n, 4, "3", "4", "5", "6", "7")
	}
	if ran := len(terse.service.commands); ran != len(wordy.service.commands) || ran >= 13 || !bytes.Equal(terse.library(), wordy.library()) {
		t.Fatalf("of 13 commands, one has run %d, and the other %d; or their tables differ", ran, len(wordy.service.commands))
	}
	if _, err := wordy.load(terse.save()).seen(wordy.judge(keyed("1")[0]).Reply); err == nil || err.Error() != "a" {
		t.Errorf("a retry got %.20v; want the wording that was stored", err)
	}
}

func TestTheHashStartsAgainWhereTheFormatRises(t *testing.T) {
	old, replayed := refusing(t, 1, worded(1, "a")), refusing(t, 1, worded(2, "b"))
	for _, n := range []*node{old, replayed} {
		n.commit(keyed("k")...)
		n.commit(&wire.Versions{Format: 2})
		n.commit(keyed("l")...)
	}
	if a, b := old.Progress().Hash, replayed.Progress().Hash; a != b || a == 0 {
		t.Errorf("the hashes are %x and %x", a, b)
	}
}

func TestADatabaseIsNotCommittedPastASwitchThatItsReleaseLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, nil)
		n, d := h.mustStart(new(list))
		defer crash(n, d)
		n.commit(&settings)
		awaitCommit()
		before := h.committed.clone()
		tooNew := &wire.Entry{Records: append([]wire.Record{&wire.Versions{Format: 2, Service: 1}}, keyed("")...)}
		n.expectStopped(n.Apply(&raft.Log{Index: 2, Data: harness.Entry(tooNew)}), 2, "service version 1")
		if awaitCommit(); len(d.commands) > 0 || !reflect.DeepEqual(h.committed.clone(), before) {
			t.Errorf("it has run %q, and committed %v", d.commands, h.committed)
		}
	})
}

func withKeys(t *testing.T, format uint64, apply func(*fsm.Context, []byte) ([]byte, error)) *node {
	n := blankNode(t, &list{apply: apply})
	roomy := settings
	roomy.KeyRetention, roomy.MaxKeys, roomy.MaxKeyBytes, roomy.MaxMessageBytes = time.Hour, 100, 1<<20, 8<<10
	n.commit(&roomy, &wire.Versions{Format: format})
	return n
}

// One replica has the old wording from its snapshot, and the other has replayed the log with the new.
func TestWordingFromBeforeTheRiseDecidesNothingAfterIt(t *testing.T) {
	old, replayed := refusing(t, 1, worded(10, "a")), refusing(t, 1, worded(200, "b"))
	for _, n := range []*node{old, replayed} {
		n.commit(keyed("1", "2", "3")...)
		n.commit(&wire.Versions{Format: 2})
	}
	if a, b := old.Progress(), replayed.Progress(); a.KeyBytes != b.KeyBytes {
		t.Errorf("at format 2 the hashes are %x and %x, and the keys count for %d and %d bytes", a.Hash, b.Hash, a.KeyBytes, b.KeyBytes)
	}
	for _, n := range []*node{old, replayed} {
		n.service.apply = nil
		n.commit(keyed("4", "5", "6", "7", "8", "9", "10", "11", "12")...)
	}
	if a, b := len(old.service.commands), len(replayed.service.commands); a != b {
		t.Errorf("one replica has run %d commands, and the other %d", a, b)
	}
}

func TestOnlyAnUnknownCommandThatWasNotActedOnLeavesItsKeyFree(t *testing.T) {
	for name, test := range map[string]struct {
		format uint64
		emits  bool
		err    error
		runs   int
	}{
		"untouched":        {2, false, fsm.ErrUnknownCommand, 2},
		"at format 1":      {1, false, fsm.ErrUnknownCommand, 1},
		"after it emitted": {2, true, fsm.ErrUnknownCommand, 1},
		"of a later step":  {2, false, fmt.Errorf("step 2: %w", fsm.ErrUnknownCommand), 1},
	} {
		n := withKeys(t, test.format, func(c *fsm.Context, _ []byte) ([]byte, error) {
			if test.emits {
				c.Effect([]byte("pay out"))
			}
			return nil, test.err
		})
		n.commit(keyed("k")...)
		if _, err := n.seen(n.judge(keyed("k")[0]).Reply); len(n.service.commands) != test.runs || !errors.Is(err, fsm.ErrUnknownCommand) {
			t.Errorf("%s: it has run %d times, with the error %v", name, len(n.service.commands), err)
		}
	}
}

func TestKeysOnDiskCountAsThoseInMemoryAcrossTheRiseAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := refusing(t, 1, worded(10, "a"))
		names := strings.Split("abcdefg", "")
		memory.commit(keyed(names[:2]...)...)
		memory.commit(&wire.Versions{Format: 2})
		memory.commit(keyed(names[2])...)
		memory.commitEntry(wire.Entry{Step: time.Minute, Records: keyed(names[3])})
		memory.commitEntry(wire.Entry{Step: time.Hour - time.Second, Records: []wire.Record{&wire.Tick{}}})
		h, want := newHost(t, memory.log), blankNode(t, &list{apply: memory.service.apply})
		for _, l := range memory.log {
			n, d := h.mustStart(&list{apply: func(*fsm.Context, []byte) ([]byte, error) { return nil, worded(200, "b") }})
			n.Apply(l)
			want.Apply(l)
			if got, want := n.Progress(), want.Progress(); want.Versions.Format == 2 && got.KeyBytes != want.KeyBytes {
				t.Errorf("after entry %d the keys count for %d; want %d", l.Index, got.KeyBytes, want.KeyBytes)
			}
			awaitCommit()
			crash(n, d)
		}
	})
}

func TestOnlyErrUnknownCommandMatchesItOnTheClient(t *testing.T) {
	n := refusing(t, 2, errors.New(`unknown commander "bob"; the fee has been taken`))
	_, err := n.seen(n.judge(keyed("k")[0]).Reply)
	if errors.Is(err, fsm.ErrUnknownCommand) {
		t.Errorf("%q matches ErrUnknownCommand, though the command has run and %d key is bound", err, n.Progress().Keys)
	}
}

// The service is the same on both sides of the library's upgrade, and so must its replies be.
func TestAServiceStillTellsItsOwnErrorsWithOneCodeApart(t *testing.T) {
	noFunds, frozen := &ack.ServiceError{Code: 409, Message: "no funds"}, &ack.ServiceError{Code: 409, Message: "frozen"}
	withdraw := func() error { return frozen }
	n := withKeys(t, 1, func(*fsm.Context, []byte) ([]byte, error) {
		if err := withdraw(); !errors.Is(err, noFunds) {
			return nil, err
		}
		return []byte("paid from the overdraft"), nil
	})
	if reply, err := n.seen(n.judge(keyed("k")[0]).Reply); err == nil {
		t.Errorf("a frozen account has %s; on the release that is refused", reply)
	}
}
