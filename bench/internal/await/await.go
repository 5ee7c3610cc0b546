// Package await has the benchmark's bounded waits.
package await

import (
	"context"
	"fmt"
	"time"
)

// Patience is the longest that anything may stand still.
const Patience = time.Minute

// Until calls try until it returns nil. It polls, so that what is measured
// need signal nothing. If it gives up, it reports try's last error.
func Until(ctx context.Context, what string, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		last := try()
		if last == nil {
			return nil
		}
		if err := Sleep(ctx, 2*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for %s: %w: %w", what, err, last)
		}
	}
}

// Call waits for f, which has no bound of its own. If it gives up, f runs on.
func Call(ctx context.Context, what string, f func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
	}
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
