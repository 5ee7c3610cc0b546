package client

import (
	"context"
	"math/rand/v2"
	"time"
)

// backoff gives pauses that grow by half each time, from least to most.
type backoff struct {
	least, most time.Duration
	last        time.Duration // before jitter
}

func (b *backoff) next() time.Duration {
	b.last = min(max(b.last+b.last/2, b.least), b.most)
	return jitter(b.last)
}

// wait pauses for the next time, or until ctx ends.
func (b *backoff) wait(ctx context.Context) error {
	select {
	case <-time.After(b.next()):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *backoff) reset() { b.last = 0 }

// jitter returns between half of d and all of it. Clients that lost their leader
// at the same moment would otherwise come back together, again and again.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }
