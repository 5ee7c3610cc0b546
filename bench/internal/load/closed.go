package load

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
)

// A Caller submits a command and waits for its ack. One goroutine calls it.
type Caller func(ctx context.Context, cmd []byte) error

// Callers returns n callers that share a client.
func Callers(client *raftonce.Client, n int) []Caller {
	return slices.Repeat([]Caller{func(ctx context.Context, cmd []byte) error {
		_, err := client.Submit(ctx, cmd)
		return err
	}}, n)
}

// Loop is a closed loop: each caller has one command in flight at all times.
type Loop struct {
	ctx      context.Context // ends with the first error
	fail     context.CancelCauseFunc
	callers  sync.WaitGroup
	stopping atomic.Bool
	acked    atomic.Uint64
	window   atomic.Pointer[histogram] // nil while nothing is measured
}

// Start starts a loop, which must be stopped.
func Start(ctx context.Context, callers []Caller, cmd []byte) *Loop {
	l := new(Loop)
	l.ctx, l.fail = context.WithCancelCause(ctx)
	for _, call := range callers {
		l.callers.Go(func() { l.run(call, cmd) })
	}
	return l
}

func (l *Loop) run(call Caller, cmd []byte) {
	// With a context each, callers do not contend for one channel's lock.
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	for !l.stopping.Load() {
		sent := time.Now()
		if err := call(ctx, cmd); err != nil {
			l.fail(err)
			return
		}
		l.acked.Add(1)
		if window := l.window.Load(); window != nil {
			window.add(time.Since(sent))
		}
	}
}

// Measure measures the next d, or until the first ack if that takes longer.
func (l *Loop) Measure(d time.Duration) (Sample, error) {
	window := new(histogram)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	l.window.Store(window)
	err := await.Sleep(l.ctx, d)
	if err == nil {
		err = await.Until(l.ctx, "an ack", func() error {
			if window.count() == 0 {
				return errors.New("there was none")
			}
			return nil
		})
	}
	l.window.Store(nil)
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	sample := window.sample(elapsed)
	sample.Allocs = float64(after.Mallocs-before.Mallocs) / float64(window.count())
	return sample, err
}

// Stop waits for the commands in flight, and returns how many were ever acked.
func (l *Loop) Stop() (uint64, error) {
	defer l.fail(nil)
	l.stopping.Store(true)
	err := await.Call(l.ctx, "the last acks", func() error {
		l.callers.Wait()
		return context.Cause(l.ctx)
	})
	return l.acked.Load(), err
}

// Span is the length of a run.
type Span struct{ Warmup, Measured time.Duration }

// Closed runs a loop for one span, and also returns how many commands were acked.
func Closed(ctx context.Context, callers []Caller, cmd []byte, span Span) (sample Sample, acked uint64, err error) {
	loop := Start(ctx, callers, cmd)
	if _, err = loop.Measure(span.Warmup); err == nil {
		sample, err = loop.Measure(span.Measured)
	}
	acked, stopErr := loop.Stop()
	return sample, acked, errors.Join(err, stopErr)
}
