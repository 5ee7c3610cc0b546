package replica_test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/raftonce/raftonce/internal/replica"
)

func TestJumpShowsTogetherWithTheCountsThatTheSnapshotBrought(t *testing.T) {
	source := newNode(t, new(list))
	source.commit(batch(source.open(1), 0, 1, "a", "b"))
	view, err := source.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	defer view.Release()

	n := blankNode(t, new(list))
	want := func(commands, jumps uint64) {
		if p, got := n.ProgressAndJumps(); p.Commands != commands || got != jumps {
			t.Errorf("got %d commands and %d jumps; want %d and %d", p.Commands, got, commands, jumps)
		}
	}
	n.service.restore = func(io.Reader) error {
		want(0, 0)
		return nil
	}
	var snapshot bytes.Buffer
	if err := errors.Join(view.(*replica.Snapshot).Write(&snapshot), n.Restore(io.NopCloser(&snapshot))); err != nil {
		t.Fatal(err)
	}
	want(2, 1)
}
