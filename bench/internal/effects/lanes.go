package effects

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// depth is how many effects wait in each sound lane.
const depth = 4

var errDead = errors.New("500 Internal Server Error")

// LanesTrial is a cluster whose handler takes a while, with a worker for each lane.
type LanesTrial struct {
	Dir         string
	Lanes, Dead int // the first lanes are dead: they always fail, and are full
	Handling    time.Duration
	Reports     bool
	Span        load.Span
}

// Lanes keeps the sound lanes stocked, with a command for each effect, and offers the dead ones as many. The
// rate is that of effects which succeed. The times are those of the commands.
func (Trials) Lanes(t LanesTrial, result *load.Sample) error {
	var handled atomic.Int64
	wanted := make(chan int, t.Lanes*depth) // a lane for each command
	c, err := start(t.Dir, system.Replicas, func(cfg *raftonce.Config) {
		cfg.EffectWorkers = t.Lanes
		cfg.Effects = func(_ context.Context, e raftonce.Effect) error {
			time.Sleep(t.Handling)
			lane, err := strconv.Atoi(e.Lane)
			if err != nil || lane < t.Dead {
				return errDead
			}
			if handled.Add(1); t.Reports {
				e.Report(order(0, 0, 0))
			}
			select {
			case wanted <- lane:
			default: // after an election, which repeats effects
			}
			return nil
		}
	})
	ctx := context.Background()
	for err == nil && t.Dead > 0 {
		_, err = c.Client.Submit(ctx, order(0, t.Dead, 100))
	}
	if err != nil && !isFull(err) {
		return err
	}
	if _, err := c.Client.Submit(ctx, order(t.Dead, t.Lanes-t.Dead, depth)); err != nil {
		return fmt.Errorf("beside the dead lanes: %w", err)
	}
	var latencies load.Latencies
	failed := make(chan error, t.Lanes)
	for range t.Lanes {
		go func() {
			for lane := range wanted {
				began := time.Now()
				if err := submitFor(ctx, c.Client, lane, t.Dead); err != nil {
					failed <- err
					return
				}
				latencies.Add(time.Since(began))
			}
		}()
	}
	time.Sleep(t.Span.Warmup)
	before, began := handled.Load(), time.Now()
	latencies.Reset()
	select {
	case err := <-failed:
		return err
	case <-time.After(t.Span.Measured):
	}
	*result = latencies.Sample(time.Since(began))
	result.Rate = float64(handled.Load()-before) / time.Since(began).Seconds()
	return nil
}

// submitFor emits an effect in a sound lane, and for as many of those as there are dead ones, tries one there too.
func submitFor(ctx context.Context, client *raftonce.Client, lane, dead int) error {
	if lane < 2*dead {
		if _, err := client.SubmitAsync(ctx, order(lane-dead, 1, 1)); err != nil {
			return err
		}
	}
	_, err := client.Submit(ctx, order(lane, 1, 1))
	return err
}

// WaitingTrial is a leader with one effect in each of many lanes, all of which have failed.
type WaitingTrial struct {
	Dir   string
	Lanes int
}

// Weight is what those lanes have added to the process.
type Weight struct{ Bytes, Goroutines int }

// Waiting runs a cluster of one, which has all that a leader has.
func (Trials) Waiting(t WaitingTrial, result *Weight) error {
	var failures atomic.Int64
	c, err := start(t.Dir, 1, func(cfg *raftonce.Config) {
		cfg.Effects = func(context.Context, raftonce.Effect) error {
			failures.Add(1)
			return raftonce.RetryAfter(time.Hour, errDead)
		}
	})
	if err != nil {
		return err
	}
	before, ctx := weigh(), context.Background()
	for first := 0; first < t.Lanes && err == nil; first += 1000 {
		_, err = c.Client.Submit(ctx, order(first, min(1000, t.Lanes-first), 1))
	}
	err = errors.Join(err, await.Until(ctx, "every lane to fail", func() error {
		if n := failures.Load(); n < int64(t.Lanes) {
			return fmt.Errorf("%d have", n)
		}
		return nil
	}))
	after := weigh()
	*result = Weight{after.Bytes - before.Bytes, after.Goroutines - before.Goroutines}
	return err
}

func weigh() Weight {
	runtime.GC()
	runtime.GC() // pools are emptied in two steps
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return Weight{int(stats.HeapAlloc), runtime.NumGoroutine()}
}
