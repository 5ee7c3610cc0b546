package replica_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// expectStopped checks that the node says where and why it stopped, and that
// it then lets nothing in or out.
func (n *node) expectStopped(returned any, entry uint64, why string) {
	n.t.Helper()
	err := n.Err()
	if got, _ := returned.(error); err == nil || !errors.Is(got, err) {
		n.t.Fatalf("the call returned %v, and Err is %v", returned, err)
	}
	if text := err.Error(); !strings.Contains(text, fmt.Sprintf("entry %d:", entry)) || !strings.Contains(text, why) {
		n.t.Errorf("%q does not name entry %d and %q", text, entry, why)
	}
	harness.Receive(n.t, "Failed", n.Failed())

	before := n.Progress()
	applyErr, _ := n.applyData(harness.Entry(&wire.Entry{})).(error)
	_, snapshotErr := n.Snapshot()
	for call, got := range map[string]error{
		"Apply":    applyErr,
		"Snapshot": snapshotErr,
		"Restore":  n.tryLoad(snapshotOf(n.t, &wire.Head{})),
		"Read":     n.Read(func() { n.t.Error("a stopped node was read") }),
	} {
		if !errors.Is(got, err) {
			n.t.Errorf("%s on a stopped node returned %v", call, got)
		}
	}
	if after := n.Progress(); after != before {
		n.t.Errorf("a stopped node went from %+v to %+v", before, after)
	}
}

func TestAPanicStopsTheNodeAtItsEntry(t *testing.T) {
	n := newNode(t, &list{apply: func(*fsm.Context, []byte) ([]byte, error) { panic("boom") }})
	returned := n.applyData(harness.Entry(&wire.Entry{Records: []wire.Record{batch(n.open(1), 0, 1, "a", "b")}}))
	n.expectStopped(returned, n.index, "boom")
	n.expectRun("a")
}

func TestAnEntryThatCannotBeReadStopsTheNode(t *testing.T) {
	empty := harness.Entry(&wire.Entry{})
	later := []byte("\xc1once\x63\x20\xeb\x33\xc7") // format 99, and its checksum
	for cause, entry := range map[error][]byte{wire.ErrFormat: later, wire.ErrMalformed: append(empty, 0)} {
		n := newNode(t, &list{})
		returned := n.applyData(entry)
		n.expectStopped(returned, n.index, cause.Error())
	}
}

func TestASnapshotThatCannotBeRestoredStopsTheNode(t *testing.T) {
	sound := snapshotOf(t, &wire.Head{Index: 40})
	later := slices.Clone(sound)
	later[len(wire.SnapshotMagic)]++
	for why, c := range map[string]struct {
		snapshot []byte
		restore  func(io.Reader) error
	}{
		"out of memory":           {snapshot: sound, restore: func(io.Reader) error { return errors.New("out of memory") }},
		"boom":                    {snapshot: sound, restore: func(io.Reader) error { panic("boom") }},
		"cut off":                 {snapshot: sound[:len(sound)-1], restore: func(io.Reader) error { return nil }},
		wire.ErrFormat.Error():    {snapshot: later},
		"not a raftonce snapshot": {snapshot: []byte("the state of some other program")},
		"no session":              {snapshot: snapshotOf(t, &wire.Head{}, &wire.ReplyItem{})},
	} {
		t.Run(why, func(t *testing.T) {
			n := newNode(t, &list{restore: c.restore})
			n.open(1)
			n.expectStopped(n.tryLoad(c.snapshot), n.index, why)
		})
	}
}

func TestAnEntryGivenStraightToRaftIsSkippedWithAnError(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	for _, foreign := range []string{"", "set x 1"} {
		if _, failed := n.applyData([]byte(foreign)).(error); !failed {
			t.Errorf("%q was not answered with an error", foreign)
		}
	}
	n.expectAcks(batch(s, 0, 1, "a"), "1:1")
}

func TestProgressDoesNotWaitForASlowService(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	before := n.Progress()
	n.service.apply = func(*fsm.Context, []byte) ([]byte, error) {
		looked := make(chan replica.Progress, 1)
		go func() { looked <- n.Progress() }()
		if during := harness.Receive(t, "Progress", looked); during != before {
			t.Errorf("halfway through an entry, Progress is %+v; want %+v", during, before)
		}
		return []byte("done"), nil
	}
	n.expectAcks(batch(s, 0, 1, "a"), "1:done")
}
