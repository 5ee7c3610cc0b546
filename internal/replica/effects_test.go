package replica_test

import (
	"testing"
	"time"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/wire"
)

// The log's time is ahead of the clock, so it moves by the steps alone, and an idle leader's are all alike.
func TestRecordFromBeforeARestoreTakesNoNewEffectOfTheSameNumber(t *testing.T) {
	e := newEmitter(t)
	e.commitEntry(wire.Entry{Wall: int64(time.Hour), Records: []wire.Record{&wire.Versions{Format: wire.LaneFormat}}})
	snapshot := e.save()
	e.next = func(c *fsm.Context) { c.Effect(nil) }
	emit := wire.Entry{Format: wire.LaneFormat, Step: time.Second, Records: []wire.Record{new(wire.Direct)}}
	e.commitEntry(emit)
	undone := e.Lane("", 0, 1).Effects[0]

	emit.Mark.Index = e.index // the Restore overtakes this entry, and the next
	e.load(snapshot)
	e.index = emit.Mark.Index + 2
	e.commitEntry(emit)
	e.commitEntry(wire.Entry{Format: wire.LaneFormat, Mark: emit.Mark, Records: []wire.Record{&wire.Handled{Position: undone.Position}}})
	if waiting := e.Lane("", 0, 1).Effects; len(waiting) != 1 || waiting[0].ID() == undone.ID() {
		t.Errorf("the new effect has been taken for the one that was undone; %d wait", len(waiting))
	}
}
