package watch

import (
	"fmt"
	"runtime"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

// What one node may hold. Sound nodes stay under a third of each, and a leak grows past it during a long fault.
const (
	maxConnections   = 150
	maxOpenSnapshots = 16
	maxGoroutines    = 1500
)

// countInterval is the time between counts of goroutines, which stop the whole process.
const countInterval = 30 * time.Second

// bounds checks that a node gives back what it takes, however long a fault lasts.
type bounds struct{ counted time.Time }

func (b *bounds) look(nodes map[string]rig.Vitals) error {
	counts := time.Since(b.counted) >= countInterval && runtime.NumGoroutine() > maxGoroutines
	if counts {
		b.counted = time.Now()
	}
	for id, node := range nodes {
		if node.Connections > maxConnections {
			return fmt.Errorf("%s holds %d connections", id, node.Connections)
		}
		if node.OpenSnapshots > maxOpenSnapshots {
			return fmt.Errorf("%s holds %d snapshots open", id, node.OpenSnapshots)
		}
		if counts {
			if n, commonest := rig.Goroutines(node.Life); n > maxGoroutines {
				return fmt.Errorf("%s has %d goroutines; the commonest are\n%s", id, n, commonest)
			}
		}
	}
	return nil
}
