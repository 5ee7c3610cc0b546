package load

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each calls f for 0 to n-1, up to atOnce at a time, so that set-up is batched too.
func Each(ctx context.Context, n, atOnce int, f func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return f(ctx, i) })
	}
	return group.Wait()
}
