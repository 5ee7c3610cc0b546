package load

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
)

// Open submits rate commands a second, whether or not acks keep up, and also
// returns how many were acked. A latency runs from when the command was due,
// so a stall counts against every command that it held back.
func Open(ctx context.Context, client *raftonce.Client, cmd []byte, rate int, span Span) (Sample, uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, span.Warmup+span.Measured+await.Patience)
	defer cancel()
	unmeasured := int(span.Warmup.Seconds() * float64(rate))
	total := unmeasured + max(int(span.Measured.Seconds()*float64(rate)), 1)
	sent := make(chan *raftonce.Pending, total)
	latencies := new(histogram)
	start := time.Now()
	due := func(i int) time.Time { return start.Add(time.Duration(i) * time.Second / time.Duration(rate)) }

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(sent)
		for i := range total {
			sleepUntil(due(i))
			pending, err := client.SubmitAsync(ctx, cmd)
			if err != nil {
				return err
			}
			sent <- pending
		}
		return nil
	})
	var acked int
	group.Go(func() error {
		// A session's acks come in order, so one goroutine sees each on time.
		for pending := range sent {
			if _, err := pending.Wait(ctx); err != nil {
				return err
			}
			if acked >= unmeasured {
				latencies.add(time.Since(due(acked)))
			}
			acked++
		}
		return nil
	})
	err := group.Wait()
	return latencies.sample(max(time.Since(due(unmeasured)), span.Measured)), uint64(acked), err
}

// sleepUntil sleeps in the kernel. Go's timers can be a millisecond late in an
// idle process, which would be counted as the cluster's latency.
func sleepUntil(t time.Time) {
	for left := time.Until(t); left > 0; left = time.Until(t) {
		timeout := unix.NsecToTimeval(int64(left))
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // if interrupted, sleep again
	}
}
