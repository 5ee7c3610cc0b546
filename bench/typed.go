package main

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"

	"github.com/raftonce/raftonce/bench/internal/large"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// typedState measures a typed service's snapshots at one size, and at a tenth of that.
type typedState struct{ mebibytes, runs int }

func (s *typedState) declare(flags *flag.FlagSet) {
	option(flags, &s.mebibytes, "state", "500", "`MiB` of snapshot at the larger size", positive)
	option(flags, &s.runs, "runs", "5", "`number` of runs at each size", positive)
}

func (s *typedState) run(ctx context.Context, e env) error {
	var results [2][]large.Result
	for run := range s.runs {
		for i, size := range []int{s.mebibytes << 20 / 10, s.mebibytes << 20} {
			r, err := inChild[large.Result](ctx, e, "Snapshots.Measure", func(dir string) large.Trial {
				return large.Trial{Bytes: size, File: filepath.Join(dir, "snapshot")}
			})
			if err != nil {
				return err
			}
			results[i] = append(results[i], r)
		}
		e.logf("run %d of %d", run+1, s.runs)
	}

	table := report.NewTable(e.out, fmt.Sprintf("A typed service's snapshots; medians of %d runs", s.runs), "Figure", "1×", "Spread", "10×", "Spread")
	row := func(what string, unit report.Unit, pick func(large.Result) float64) (larger, ratio float64) {
		a, b := report.Of(results[0], pick), report.Of(results[1], pick)
		table.Row(what, unit(a.Median()), a.Spread(unit), unit(b.Median()), b.Spread(unit))
		return b.Median(), b.Median() / a.Median()
	}
	row("size", report.Bytes, func(r large.Result) float64 { return float64(r.Bytes) })
	_, cloned := row("writing, with Clone", report.Millis, func(r large.Result) float64 { return float64(r.Cloned.Took) })
	_, plain := row("writing, without", report.Millis, func(r large.Result) float64 { return float64(r.Plain.Took) })
	_, restore := row("restoring", report.Millis, func(r large.Result) float64 { return float64(r.Restore) })
	clonedCost, _ := row("allocated beyond Clone, to the size", report.Ratio, func(r large.Result) float64 { return r.Cloned.Allocated })
	plainCost, _ := row("allocated with no Clone, to the size", report.Ratio, func(r large.Result) float64 { return r.Plain.Allocated })
	peak, _ := row("peak heap in a restore, to the live state", report.Ratio, func(r large.Result) float64 { return r.Peak })

	targets := report.NewTargets(e.out)
	targets.Under("allocated beyond Clone", clonedCost, 0.2, report.Ratio)
	targets.Under("allocated with no Clone", plainCost, 1.25, report.Ratio)
	targets.Under("peak heap in a restore", peak, 1.5, report.Ratio)
	targets.AtMost("writing ten times the state, with Clone", cloned, 12, report.Ratio)
	targets.AtMost("writing ten times the state, without", plain, 12, report.Ratio)
	targets.AtMost("restoring ten times the state", restore, 12, report.Ratio)
	return nil
}
