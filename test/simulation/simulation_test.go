package simulation

import (
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce/clustertest"
)

var (
	duration = flag.Duration("time", 5*time.Second, "how long to simulate, in real time")
	nodes    = flag.Int("nodes", 0, "size of each cluster (default: from 1 to 5)")
	linked   = flag.Bool("linked", false, "run every cluster as one of a linked pair")
)

// maxHeapPerCore is a few times what the cluster with the largest commands takes.
const maxHeapPerCore = 1 << 30

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var (
		shown time.Duration
		peak  uint64
	)
	cfg := clustertest.Config{Nodes: *nodes}
	if *linked {
		cfg.Links = []string{"unused"} // the kit has a lane of its own
	}
	report := clustertest.Simulate(t, cfg, clustertest.Schedule{
		Duration: *duration,
		Progress: func(r clustertest.Report) {
			if peak = max(peak, liveHeap()); r.Elapsed-shown >= 30*time.Second {
				shown = r.Elapsed
				t.Logf("%v peak_heap=%dMiB", r, peak>>20)
			}
		},
	})
	for label, counts := range map[string]map[string]int{"fault": report.Faults, "checked": report.Checked} {
		for _, kind := range slices.Sorted(maps.Keys(counts)) {
			t.Logf("%8d %s: %s", counts[kind], label, kind)
		}
	}
	t.Logf("%v peak_heap=%dMiB", report, peak>>20)
	if peak > maxHeapPerCore*uint64(runtime.GOMAXPROCS(0)) {
		t.Errorf("the heap has grown to %d MiB", peak>>20)
	}
}
