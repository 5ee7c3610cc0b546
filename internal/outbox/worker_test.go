package outbox

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// recorder is a state of some format, which keeps the records that it is given.
type recorder struct {
	*state
	format  uint64
	records []wire.Record
}

func (r *recorder) Progress() replica.Progress {
	return replica.Progress{Head: wire.Head{Versions: wire.Versions{Format: r.format}}}
}

func (r *recorder) Finish(lane string, record wire.Record, applied func(*replica.Verdict)) {
	r.records = append(r.records, record)
	r.state.Finish(lane, record, applied)
}

// recordsOf has the effects 5 to 7 of a lane handled. Only for the middle one does the handler do anything.
func recordsOf(t *testing.T, lane string, format uint64, middle func(*state, *Attempt)) []wire.Record {
	r := &recorder{state: &state{lanes: []string{lane}, last: 7, finished: make(chan uint64, 3)}, format: format}
	r.floor.Store(4)
	r.outbox = New(r, r, newTestCourier(func(ctx context.Context, a *Attempt) error {
		if a.Number == 6 {
			middle(r.state, a)
		}
		return ctx.Err()
	}))
	go r.outbox.Run(t.Context())
	synctest.Wait()
	return r.records
}

func TestFloorOfARecordCoversEveryReportBeforeIt(t *testing.T) {
	inEachKindOfLane(t, func(t *testing.T, lane string) {
		want := []wire.Record{
			&wire.Handled{Lane: lane, Position: wire.Position{Number: 5}, Floor: 4},
			&wire.Handled{Lane: lane, Position: wire.Position{Number: 6}, Floor: 4, Outcome: wire.Reported},
			&wire.Handled{Lane: lane, Position: wire.Position{Number: 7}, Floor: 6},
		}
		if got := recordsOf(t, lane, 2, func(_ *state, a *Attempt) { a.Report(nil) }); !reflect.DeepEqual(got, want) {
			t.Errorf("the records are %+v", got)
		}
	})
}

func TestFloorOfARecordCoversEverySkipBeforeIt(t *testing.T) {
	inEachKindOfLane(t, func(t *testing.T, lane string) {
		want := []wire.Record{
			&wire.Handled{Lane: lane, Position: wire.Position{Number: 5}, Floor: 4},
			&wire.Handled{Lane: lane, Position: wire.Position{Number: 7}, Floor: 6},
		}
		if got := recordsOf(t, lane, 2, func(s *state, _ *Attempt) { s.skipThrough(6) }); !reflect.DeepEqual(got, want) {
			t.Errorf("the records are %+v", got)
		}
	})
}

func TestLogOfFormat1GetsOnlyItsOwnRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := []wire.Record{&wire.Finished{Through: 5}, &wire.Finished{Through: 6}, &wire.Finished{Through: 7}}
		if got := recordsOf(t, "", 1, func(*state, *Attempt) {}); !reflect.DeepEqual(got, want) {
			t.Errorf("the records are %+v", got)
		}
	})
}
