package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
	"github.com/raftonce/raftonce/bench/internal/serving"
)

// serve measures commands over HTTP, and reads on a follower.
type serve struct {
	callers, runs int
	span          load.Span
}

func (s *serve) declare(flags *flag.FlagSet) {
	option(flags, &s.callers, "callers", "256", "`number` of callers", positive)
	option(flags, &s.runs, "runs", "5", "`number` of runs of each case", positive)
	spanOptions(flags, &s.span)
}

type calling struct {
	kind    serving.Kind
	callers int
}

func (c calling) String() string { return fmt.Sprintf("%s, %s in flight", c.kind, count(c.callers)) }

func (s *serve) run(ctx context.Context, e env) error {
	var (
		empty, command        = calling{serving.EmptyHandler, s.callers}, calling{serving.WebCommand, s.callers}
		loneCommand, loneRead = calling{serving.Submit, 1}, calling{serving.Read, 1}
		reads                 = calling{serving.Read, s.callers}
		cases                 = []calling{empty, command, loneCommand, loneRead, reads}
		shares                []float64
	)
	results, err := interleave(e, cases, s.runs, func(c calling, _ int) (load.Sample, error) {
		r, err := inChild[serving.Result](ctx, e, "Servers.Run", func(dir string) serving.Trial {
			return serving.Trial{Dir: dir, Kind: c.kind, Callers: c.callers, Span: s.span}
		})
		if c == reads {
			shares = append(shares, float64(r.Calls)/float64(r.Entries))
		}
		return r.Sample, err
	})
	if err != nil {
		return err
	}
	table := report.NewTable(e.out, fmt.Sprintf("Medians of %d runs of %v", s.runs, s.span.Measured), "Call", "Calls a second", "Spread", "p50", "p99", "Allocations")
	for _, c := range cases {
		table.Row(results[c].closedRow(c.String(), report.Number(results[c].allocs().Median()))...)
	}
	targets := report.NewTargets(e.out)
	targets.AtLeast("web.Command, to an empty handler", results[command].rate().Median()/results[empty].rate().Median(), 0.5, report.Ratio)
	targets.AtMost("a lone read's time, to a lone command's", results[loneCommand].rate().Median()/results[loneRead].rate().Median(), 2, report.Ratio)
	targets.AtLeast("reads for each entry", report.Of(shares, func(v float64) float64 { return v }).Median(), 50, report.Count)
	return nil
}
