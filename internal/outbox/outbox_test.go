package outbox

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// source has the effects from floor+1 through last.
type source struct {
	floor atomic.Uint64
	last  uint64
}

func (s *source) Progress() replica.Progress {
	floor := s.floor.Load()
	return replica.Progress{Head: wire.Head{EffectFloor: floor}, Effects: int(s.last - floor)}
}

func (s *source) Effects(after uint64, _ int) (effects []*wire.EffectItem) {
	for number := max(after, s.floor.Load()) + 1; number <= s.last; number++ {
		effects = append(effects, &wire.EffectItem{Number: number})
	}
	return effects
}

// start runs an outbox until ctx ends, and returns it with the numbers that it finishes.
func start(ctx context.Context, from *source, handler *Handler) (*Outbox, chan uint64) {
	o, finished := New(from, handler, slog.New(slog.DiscardHandler)), make(chan uint64, 10)
	go o.Run(ctx, func(through uint64) { finished <- through })
	synctest.Wait()
	return o, finished
}

func TestFailingEffectHoldsUpTheNextUntilItIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := &source{last: 2}
		o, finished := start(t.Context(), from, NewHandler(func(_ context.Context, e wire.EffectItem) error {
			if e.Number == 1 {
				panic("boom")
			}
			return nil
		}))
		time.Sleep(time.Minute)
		if turn := o.Turn(); len(finished) > 0 || turn.Failures < 8 || turn.Failures > 30 || !strings.Contains(turn.LastError, "boom") {
			t.Fatalf("after a minute %d are finished, and the turn is %+v", len(finished), turn)
		}
		from.floor.Store(1)
		o.Notice()
		if first, second := <-finished, <-finished; first != 1 || second != 2 {
			t.Errorf("finished %d, and then %d", first, second)
		}
	})
}

func TestHandlerThatOutlastsItsLeadershipRunsBesideNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		from, returns := &source{last: 1}, make(chan error)
		handler := NewHandler(func(context.Context, wire.EffectItem) error {
			calls.Add(1)
			return <-returns
		})
		first, depose := context.WithCancel(t.Context())
		start(first, from, handler)
		depose()
		_, finished := start(t.Context(), from, handler)
		if got := calls.Load(); got != 1 {
			t.Fatalf("the handler has been called %d times at once", got)
		}
		returns <- context.Canceled
		returns <- nil
		if got := <-finished; got != 1 {
			t.Errorf("the second leadership finished %d", got)
		}
	})
}
