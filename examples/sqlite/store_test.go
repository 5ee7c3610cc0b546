package main

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/raftonce/raftonce"
)

func TestRowsAreScannedInTheOrderOfTheirBytes(t *testing.T) {
	s := newLedger(t)
	keys := []string{"\x00", "\x00\x00", "\x00a", "10", "9", "A", "a", "\xff"}
	for _, key := range slices.Backward(keys) {
		check(t, s.PutRow([]byte(key), []byte("value")))
	}
	check(t, s.PutRow([]byte("\x00a"), nil))
	if value, err := s.GetRow([]byte("\x00a")); value != nil || err != nil {
		t.Errorf("a deleted row gives %q, %v", value, err)
	}
	scan := func(from []byte, most int) (got []string) {
		check(t, s.ScanRows(from, func(key, _ []byte) bool {
			got = append(got, string(key))
			return len(got) < most
		}))
		return got
	}
	if got, want := scan(nil, 100), slices.Concat(keys[:2], keys[3:]); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := scan([]byte("9"), 2), keys[4:6]; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCloseRollsBack(t *testing.T) {
	s := newLedger(t)
	check(t, s.exec(`INSERT INTO accounts VALUES ('kept', 1)`))
	check(t, s.Commit())
	want := dump(s)
	check(t, s.exec(`INSERT INTO accounts VALUES ('lost', 1)`))
	check(t, s.Close())
	if got := dump(openAt(t, s.path)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCommitsAreSynced(t *testing.T) {
	var mode string
	const full = "wal 2"
	check(t, newLedger(t).db.QueryRow(`SELECT journal_mode || ' ' || synchronous FROM pragma_journal_mode, pragma_synchronous`).Scan(&mode))
	if mode != full {
		t.Errorf("the journal mode and the level of sync are %q, want %q", mode, full)
	}
}

func TestFullDiskIsNoReplyAndEndsAllWork(t *testing.T) {
	s := newLedger(t)
	d := drive(t, s)
	check(t, s.exec(`PRAGMA max_page_count = 1`)) // which SQLite raises to the size of the file
	_, err := d.Submit(encode(pay, payment{strings.Repeat("x", 1<<16), "ann", "bo", 1}))
	if err == nil || errors.As(err, new(*raftonce.ServiceError)) || !strings.Contains(err.Error(), "disk is full") {
		t.Errorf("got %v, want the failure of the replica", err)
	}
	if s.PutRow([]byte("key"), []byte("value")) == nil || s.Commit() == nil {
		t.Error("the store goes on working")
	}
}

func TestFailedRestoreLeavesTheOldDatabase(t *testing.T) {
	source := newLedger(t)
	drive(t, source)
	check(t, source.Commit())
	taken, err := source.Snapshot()
	check(t, err)
	var snapshot bytes.Buffer
	_, err = taken.WriteTo(&snapshot)
	check(t, errors.Join(err, taken.(io.Closer).Close()))
	whole := snapshot.Bytes()

	for name, r := range map[string]io.Reader{
		"empty":       strings.NewReader(""),
		"no database": strings.NewReader(strings.Repeat("text", 4096)),
		"cut short":   bytes.NewReader(whole[:len(whole)/2]),
		"read error":  io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(io.ErrUnexpectedEOF)),
	} {
		s := newLedger(t)
		check(t, s.exec(`INSERT INTO accounts VALUES ('old', 1)`))
		check(t, s.Commit())
		want := dump(s)
		if s.Restore(r) == nil {
			t.Errorf("%s: Restore has succeeded", name)
		}
		check(t, s.Close())
		if got := dump(openAt(t, s.path)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
