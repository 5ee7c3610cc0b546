package main

import (
	"fmt"
	"time"

	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// samples holds the runs of one case.
type samples []load.Sample

// interleave measures each case once, then each again, so that a change in the
// machine's speed falls on all alike. Every other round goes backwards, so that
// no case always runs in the wake of the same one.
func interleave[Case comparable](e env, cases []Case, runs int, measure func(c Case, run int) (load.Sample, error)) (map[Case]samples, error) {
	results := make(map[Case]samples)
	for run := 1; run <= runs; run++ {
		for i, c := range cases {
			if run%2 == 0 {
				c = cases[len(cases)-1-i]
			}
			start := time.Now()
			sample, err := measure(c, run)
			if err != nil {
				return nil, fmt.Errorf("%v: %w", c, err)
			}
			results[c] = append(results[c], sample)
			e.logf("run %d of %d, %v: %s a second (took %.1f s)", run, runs, c, report.Count(sample.Rate), time.Since(start).Seconds())
		}
	}
	return results, nil
}

func (s samples) rate() report.Series {
	return report.Of(s, func(s load.Sample) float64 { return s.Rate })
}

func (s samples) allocs() report.Series {
	return report.Of(s, func(s load.Sample) float64 { return s.Allocs })
}

func (s samples) p50() report.Series {
	return report.Of(s, func(s load.Sample) time.Duration { return s.P50 })
}

func (s samples) p99() report.Series {
	return report.Of(s, func(s load.Sample) time.Duration { return s.P99 })
}

func (s samples) p999() report.Series {
	return report.Of(s, func(s load.Sample) time.Duration { return s.P999 })
}

// closedHeads are the heads of a closed loop's columns, after the label's.
func closedHeads(label string, more ...string) []string {
	return append([]string{label, "Commands a second", "Spread", "p50", "p99"}, more...)
}

// closedRow goes under closedHeads.
func (s samples) closedRow(label string, more ...string) []string {
	return append([]string{
		label, report.Count(s.rate().Median()), s.rate().Spread(report.Count),
		report.Millis(s.p50().Median()), report.Millis(s.p99().Median()),
	}, more...)
}

func count(n int) string { return report.Count(float64(n)) }
