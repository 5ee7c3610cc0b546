package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/session"
)

func TestTheCountIsRightThoughTheLeaderDiesBeforeItAnswers(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	const want = `command 25: the count is 25
the leader commits commands 49 to 64, and dies before it answers
command 50: the count is 50
command 75: the count is 75
command 100: the count is 100
`
	if out.String() != want {
		t.Errorf("it printed:\n%s\nwant:\n%s", &out, want)
	}
}

func apply(t *testing.T, c *counter, e entry) result {
	data, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	return c.Apply(&raft.Log{Data: data}).(result)
}

func TestARestoredReplicaKnowsARetryUntilTheSessionExpires(t *testing.T) {
	first, restored := &counter{sessions: new(session.Table)}, new(counter)
	b := session.Batch{ID: uuid.New(), First: 1, Commands: [][]byte{nil}}
	b.Epoch = apply(t, first, entry{Open: &session.Request{ID: b.ID, TTL: sessionTTL}}).Epoch
	apply(t, first, entry{Batch: b})

	view, _ := first.Snapshot()
	var saved memorySink
	if err := errors.Join(view.Persist(&saved), restored.Restore(io.NopCloser(&saved))); err != nil {
		t.Fatal(err)
	}
	if r := apply(t, restored, entry{Batch: b}); r.Duplicates != 1 || string(r.Replies[0]) != "1" || restored.count != 1 {
		t.Errorf("the retry got %+v, and the count is %d", r, restored.count)
	}
	if r := apply(t, restored, entry{Step: 2 * sessionTTL, Batch: b}); !r.Ended || restored.count != 1 {
		t.Errorf("after the TTL it got %+v, and the count is %d", r, restored.count)
	}
}

type memorySink struct{ bytes.Buffer }

func (*memorySink) ID() string    { return "memory" }
func (*memorySink) Close() error  { return nil }
func (*memorySink) Cancel() error { return nil }

func TestClientThatHasGivenUpGetsNoOldReplyForANewCommand(t *testing.T) {
	fsm := &counter{sessions: new(session.Table)}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	c, _ := dial(ctx, []rpc{func(e entry) (result, error) {
		r := apply(t, fsm, e)
		if e.Open == nil && ctx.Err() == nil {
			giveUp()
			return result{}, io.ErrUnexpectedEOF
		}
		return r, nil
	}})
	for _, within := range []context.Context{ctx, t.Context()} {
		var outcome error
		c.queue.Push(nil, func(_ []byte, err error) { outcome = err })
		if err := c.flush(within); err == nil || outcome == nil || fsm.count != 1 {
			t.Errorf("flush gave %v, the command got %v, and the count is %d", err, outcome, fsm.count)
		}
	}
}
