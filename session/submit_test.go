package session_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/session"
)

// client is one session of a table, whose commands are their own replies.
type client struct {
	table session.Table
	grant session.Grant
	ran   []string
}

func newClient(t *testing.T) *client {
	var err error
	c := new(client)
	if c.grant, err = c.table.Open(session.Request{ID: [16]byte{1}}, 0, 1); err != nil {
		t.Fatal(err)
	}
	return c
}

// submit sends a command for each letter, into a window of three. The command "x" ends the session.
func (c *client) submit(floor, first uint64, letters string) string {
	batch := session.Batch{ID: c.grant.ID, Epoch: c.grant.Epoch, Floor: floor, First: first, Commands: bytes.Split([]byte(letters), nil)}
	result, err := c.table.Submit(batch, 0, dedup.Bound{Replies: 3, Bytes: 100}, func(seq uint64, cmd []byte) []byte {
		if c.ran = append(c.ran, fmt.Sprint(seq, string(cmd))); string(cmd) == "x" {
			c.table.End(c.grant.Epoch)
		}
		return cmd
	})
	return fmt.Sprintf("%s from %d, %d again, %v", result.Replies, result.First, result.Duplicates, err)
}

func TestEachCommandRunsOnceAndInOrderWhateverTheBatches(t *testing.T) {
	c := newClient(t)
	for _, step := range []struct {
		floor, first  uint64
		letters, want string
		err           error
	}{
		{0, 2, "b", "[] from 2, 0 again", session.ErrGap},
		{0, 1, "ab", "[a b] from 1, 0 again", nil},
		{0, 2, "Bcd", "[b c] from 2, 1 again", session.ErrWindowFull},
		{4, 5, "e", "[] from 0, 0 again", session.ErrAhead},
		{2, 1, "ABCd", "[c d] from 3, 3 again", nil},
		{4, 5, "xy", "[x] from 5, 0 again", session.ErrEnded},
		{4, 5, "xy", "[] from 0, 0 again", session.ErrEnded},
	} {
		if got, want := c.submit(step.floor, step.first, step.letters), fmt.Sprint(step.want, ", ", step.err); got != want {
			t.Fatalf("%+v got %q", step, got)
		}
	}
	if want := []string{"1a", "2b", "3c", "4d", "5x"}; !slices.Equal(c.ran, want) {
		t.Errorf("%q have run; want %q", c.ran, want)
	}
}

func TestARetryGetsItsFirstReplyFromRowsThatWentThroughJSON(t *testing.T) {
	c := newClient(t)
	c.submit(0, 1, "ab")
	var rows session.Rows
	encoded, err := json.Marshal(c.table.Rows())
	if err = errors.Join(err, json.Unmarshal(encoded, &rows)); err != nil {
		t.Fatal(err)
	}
	table, err := session.NewTable(rows)
	if err != nil {
		t.Fatal(err)
	}
	restored := client{table: *table, grant: c.grant}
	if got := restored.submit(0, 1, "ABc"); got != "[a b c] from 1, 2 again, <nil>" {
		t.Errorf("got %q", got)
	}
}

func TestRowsUnderWhichACommandCouldRunTwiceAreRefused(t *testing.T) {
	row := func(id byte, epoch uint64) session.Row {
		return session.Row{Session: session.Session{ID: [16]byte{id}, Epoch: epoch}}
	}
	for story, rows := range map[string]session.Rows{
		"LastEpoch was left out": {Sessions: []session.Row{row(1, 1)}},
		"an epoch is missing":    {LastEpoch: 2, Sessions: []session.Row{row(1, 0)}},
		"an epoch comes twice":   {LastEpoch: 2, Sessions: []session.Row{row(1, 1), row(2, 1)}},
		"an ID comes twice":      {LastEpoch: 2, Sessions: []session.Row{row(1, 1), row(1, 2)}},
		"a name is empty":        {LastEpoch: 2, Names: []session.Name{{Epoch: 1}}},
	} {
		if _, err := session.NewTable(rows); err == nil {
			t.Errorf("%s, and the rows were taken", story)
		}
	}
}

func TestBatchThatLacksItsFirstNumberIsNotTakenForARetry(t *testing.T) {
	c := newClient(t)
	b := session.Batch{ID: c.grant.ID, Epoch: c.grant.Epoch, Commands: make([][]byte, 2)}
	result, err := c.table.Submit(b, 0, dedup.Bound{Replies: 8, Bytes: 8}, func(uint64, []byte) []byte { return nil })
	if err == nil || len(result.Replies) > 0 {
		t.Errorf("got %+v, and the error %v", result, err)
	}
}

func TestRepliesCountForWhatSizeBySaysInOldSessionsAndNew(t *testing.T) {
	heavy := func([]byte) int { return 50 }
	old, later := newClient(t), new(client)
	old.submit(0, 1, "a")
	old.table.SizeBy(heavy)
	later.table.SizeBy(heavy)
	later.grant, _ = later.table.Open(session.Request{ID: [16]byte{1}}, 0, 1)
	for _, c := range []*client{old, later} {
		c.submit(0, 1, "abc")
		full := len(c.ran)
		if c.submit(1, 3, "c"); full != 2 || len(c.ran) != 3 {
			t.Errorf("%d ran until the window was full, and in all %q", full, c.ran)
		}
	}
}
