package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// state stands for the state and the log. In each of its lanes, the effects from floor+1 through last wait.
type state struct {
	lanes       []string
	floor       atomic.Uint64
	last        uint64
	held        atomic.Bool
	restores    atomic.Uint64
	finished    chan uint64
	outbox      *Outbox
	stopLeading context.CancelFunc
}

func (s *state) extent(lane string) replica.Extent {
	return replica.Extent{Lane: lane, Floor: s.floor.Load(), Last: s.last, Index: 1}
}

func (s *state) Progress() replica.Progress {
	return replica.Progress{Head: wire.Head{Versions: wire.Versions{Format: 2}}, HoldsBack: s.held.Load()}
}

func (s *state) Restores() uint64 { return s.restores.Load() }

func (s *state) Extents() (all []replica.Extent) {
	for _, lane := range s.lanes {
		all = append(all, s.extent(lane))
	}
	return all
}

func (s *state) Lane(name string, after uint64, n int) replica.Lane {
	lane := replica.Lane{Extent: s.extent(name), Restores: s.Restores()}
	for number := max(after, lane.Floor) + 1; number <= s.last && len(lane.Effects) < n; number++ {
		lane.Effects = append(lane.Effects, &wire.EffectItem{Lane: name, Position: wire.Position{Number: number}})
	}
	return lane
}

func (s *state) Finish(_ string, record wire.Record, applied func(*replica.Verdict)) {
	switch r := record.(type) {
	case *wire.Finished:
		s.finished <- r.Through
	case *wire.Handled:
		s.finished <- r.Number
	}
	if applied != nil {
		applied(new(replica.Verdict))
	}
}

func (*state) Append(context.Context, wire.Record) error { return errors.New("no link is configured") }

func (*state) PastBacklog(ctx context.Context) context.Context { return ctx }

func (s *state) skipThrough(number uint64) {
	s.floor.Store(number)
	s.outbox.Notice(s.Extents())
}

func newTestCourier(handle func(context.Context, *Attempt) error) *Courier {
	return NewCourier(Config{Handle: handle, Workers: 8}, slog.New(slog.DiscardHandler))
}

// lead runs an outbox on so many effects in each lane.
func lead(t *testing.T, courier *Courier, effects uint64, lanes ...string) *state {
	s := &state{lanes: lanes, last: effects, finished: make(chan uint64, 1000)}
	s.outbox = New(s, s, courier)
	var ctx context.Context
	ctx, s.stopLeading = context.WithCancel(t.Context())
	go s.outbox.Run(ctx)
	synctest.Wait()
	return s
}

// inEachKindOfLane runs a story for the effects that have no lane, and for a lane.
func inEachKindOfLane(t *testing.T, story func(t *testing.T, lane string)) {
	for _, lane := range []string{"", "lane"} {
		t.Run(lane, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { story(t, lane) }) })
	}
}

func TestFailingEffectHoldsUpTheNextUntilItIsSkipped(t *testing.T) {
	inEachKindOfLane(t, func(t *testing.T, lane string) {
		s := lead(t, newTestCourier(func(_ context.Context, a *Attempt) error {
			if a.Number == 1 {
				panic("boom")
			}
			return nil
		}), 2, lane)
		time.Sleep(time.Minute)
		if turn := s.outbox.Turn(lane); len(s.finished) > 0 || turn.Failures < 8 || turn.Failures > 30 || !strings.Contains(turn.LastError, "boom") {
			t.Fatalf("after a minute %d are finished, and the turn is %+v", len(s.finished), turn)
		}
		s.skipThrough(1)
		if synctest.Wait(); len(s.finished) != 1 || <-s.finished != 2 {
			t.Error("the next effect has waited for the end of the pause")
		}
	})
}

func TestSkipEndsTheAttemptAndSparesWhatItsWorkerHasFetched(t *testing.T) {
	inEachKindOfLane(t, func(t *testing.T, lane string) {
		s := lead(t, newTestCourier(func(ctx context.Context, a *Attempt) error {
			if a.Number == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}), 4, lane)
		s.skipThrough(3)
		if synctest.Wait(); len(s.finished) != 1 || <-s.finished != 4 {
			t.Error("the fourth effect is not the only one that was handled")
		}
		s.skipThrough(4)
		if synctest.Wait(); len(s.outbox.lanes.byName) > 0 {
			t.Error("an empty lane is remembered")
		}
	})
}

func TestHandlerThatOutlastsItsLeadershipRunsBesideNoOther(t *testing.T) {
	inEachKindOfLane(t, func(t *testing.T, lane string) {
		var calls atomic.Int32
		returns := make(chan error)
		courier := newTestCourier(func(context.Context, *Attempt) error {
			calls.Add(1)
			return <-returns
		})
		lead(t, courier, 1, lane).stopLeading()
		second := lead(t, courier, 1, lane)
		if got := calls.Load(); got != 1 {
			t.Fatalf("the handler has been called %d times at once", got)
		}
		returns <- context.Canceled
		returns <- nil
		if got := <-second.finished; got != 1 {
			t.Errorf("the second leadership finished %d", got)
		}
	})
}

func TestNothingIsFetchedFromAStateThatHasBeenRestored(t *testing.T) {
	inEachKindOfLane(t, func(t *testing.T, lane string) {
		goOn := make(chan struct{})
		s := lead(t, newTestCourier(func(context.Context, *Attempt) error { <-goOn; return nil }), fetched+1, lane)
		s.restores.Add(1)
		close(goOn)
		if synctest.Wait(); len(s.finished) != fetched {
			t.Errorf("%d effects were handled", len(s.finished))
		}
	})
}

func TestReportOfALaneWaitsWhileEffectsWithNoLaneClogTheState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		goOn := make(chan struct{})
		s := lead(t, newTestCourier(func(_ context.Context, a *Attempt) error {
			<-goOn
			a.Report(nil)
			return nil
		}), 1, "", "lane")
		s.held.Store(true)
		close(goOn)
		if time.Sleep(time.Minute); len(s.finished) != 1 || !strings.Contains(s.outbox.Turn("lane").LastError, "backlog") {
			t.Fatalf("%d have reported, and the lane's turn is %+v", len(s.finished), s.outbox.Turn("lane"))
		}
		s.held.Store(false)
		if time.Sleep(time.Second); len(s.finished) != 2 {
			t.Error("the report has not followed")
		}
	})
}

// lockedBuffer is safe for concurrent writes.
type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func TestThousandsOfFailingLanesHaveNoGoroutineEachAndFewLinesInTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			lanes []string
			log   lockedBuffer
		)
		for i := range 3000 {
			lanes = append(lanes, fmt.Sprint("lane", i))
		}
		courier := NewCourier(Config{Workers: 8, Handle: func(context.Context, *Attempt) error { return errors.New("down") }}, slog.New(slog.NewTextHandler(&log, nil)))
		before := runtime.NumGoroutine()
		s := lead(t, courier, 1, lanes...)
		time.Sleep(5 * time.Second)
		synctest.Wait()
		stuck, oldest := s.outbox.Stuck()
		if added := runtime.NumGoroutine() - before; stuck != len(lanes) || oldest.LastError != "down" || added > 10 {
			t.Errorf("%d lanes are stuck, the oldest at %+v, with %d goroutines", stuck, oldest, added)
		}
		if lines := strings.Count(log.String(), "\n"); lines > 6*maxWarnings || !strings.Contains(log.String(), "failures_not_logged=") {
			t.Errorf("%d failures took %d lines", courier.Failures(), lines)
		}
	})
}

func TestEffectThatIsSkippedWhileItsLaneWaitsForAWorkerIsStuckNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := lead(t, NewCourier(Config{Workers: 1, Handle: func(ctx context.Context, a *Attempt) error {
			if a.Lane == "slow" {
				<-ctx.Done()
			}
			return errors.New("down")
		}}, slog.New(slog.DiscardHandler)), 1, "dead", "slow")
		time.Sleep(40 * time.Second)
		s.outbox.Notice([]replica.Extent{{Lane: "dead", Floor: 1, Last: 1, Index: 2}})
		time.Sleep(time.Second)
		if n, oldest := s.outbox.Stuck(); n != 1 {
			t.Errorf("%d stuck, oldest %+v; dead: %+v", n, oldest, s.outbox.Turn("dead"))
		}
	})
}

func TestHandlerThatEndsItsGoroutineHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		c := newTestCourier(func(context.Context, *Attempt) error {
			if calls.Add(1) < 10000 {
				runtime.Goexit()
			}
			return nil
		})
		lead(t, c, 1, "")
		if calls.Load() != 1 || c.Failures() != 1 {
			t.Errorf("%d calls in no time, %d failures counted", calls.Load(), c.Failures())
		}
	})
}
