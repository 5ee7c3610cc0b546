package counter

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftonce/raftonce/bench/internal/await"
)

// Check waits for the replicas to catch up, and fails unless each has applied
// exactly as many commands as were acked. applied returns their counts.
func Check(ctx context.Context, acked uint64, applied func() ([]uint64, error)) error {
	var counts []uint64
	mismatch := func() error { return fmt.Errorf("%d commands were acked, but the replicas applied %v", acked, counts) }
	err := await.Until(ctx, "the replicas to catch up", func() (err error) {
		if counts, err = applied(); err == nil && slices.Min(counts) < acked {
			return mismatch()
		}
		return err
	})
	if err == nil && slices.Max(counts) > acked {
		return mismatch()
	}
	return err
}
