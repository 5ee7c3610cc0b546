package main

import (
	"context"
	"flag"
	"fmt"
	"slices"

	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// windowBytes is what a session may have in flight by default. Further callers
// would only queue, for longer than a run could measure.
const windowBytes = 8 << 20

// latency runs open and closed loops against node processes.
type latency struct {
	rates, sizes, loads []int
	openSize, runs      int
	span                load.Span
	other               string
}

// A workload is an open loop if it has a rate, and otherwise a closed one.
type workload struct {
	size, rate, inFlight int
	build                string // of the nodes, unless it is this one
}

func (w workload) String() string {
	if w.rate > 0 {
		return fmt.Sprintf("%s B, %s a second", count(w.size), count(w.rate))
	}
	text := fmt.Sprintf("%s B, %s in flight", count(w.size), count(w.inFlight))
	if w.build != "" {
		text += ", on the other build"
	}
	return text
}

func (l *latency) declare(flags *flag.FlagSet) {
	option(flags, &l.rates, "rates", "1000,10000,50000", "`list` of commands a second, for open loops", list(positive))
	option(flags, &l.openSize, "open-size", "64", "`bytes` in a command, for open loops", positive)
	option(flags, &l.sizes, "sizes", "64,1024,65536", "`list` of bytes in a command, for closed loops", list(positive))
	option(flags, &l.loads, "loads", "64,1024", "`list` of commands in flight, for closed loops; each is cut to 8 MiB", list(positive))
	option(flags, &l.runs, "runs", "3", "`number` of runs of each loop", positive)
	spanOptions(flags, &l.span)
	flags.StringVar(&l.other, "against", "", "also run each closed loop on the nodes of `program`, a build of bench at another commit")
}

func (l *latency) run(ctx context.Context, e env) error {
	var all []workload
	for _, rate := range l.rates {
		all = append(all, workload{size: l.openSize, rate: rate})
	}
	for _, size := range l.sizes {
		for _, inFlight := range l.loads {
			for _, build := range []string{"", l.other} {
				w := workload{size: size, inFlight: min(inFlight, max(windowBytes/size, 1)), build: build}
				if !slices.Contains(all, w) {
					all = append(all, w)
				}
			}
		}
	}
	results, err := interleave(e, all, l.runs, func(w workload, _ int) (sample load.Sample, err error) {
		err = cluster.Setup{Build: w.build}.With(ctx, e.dir, func(c *cluster.Cluster) (acked uint64, err error) {
			if w.rate > 0 {
				sample, acked, err = load.Open(ctx, c.Client, load.Command(w.size), w.rate, l.span)
			} else {
				sample, acked, err = load.Closed(ctx, load.Callers(c.Client, w.inFlight), load.Command(w.size), l.span)
			}
			return acked, err
		})
		return sample, err
	})
	if err != nil {
		return err
	}

	fmt.Fprintf(e.out, "\nMedians of %d runs of %v, with a process for each node.\n", l.runs, l.span.Measured)
	open := report.NewTable(e.out, "Open loop, from when each command was due", "Offered", "Acked a second", "p50", "p99", "Spread of p99", "p99.9")
	for _, w := range all[:len(l.rates)] {
		s := results[w]
		open.Row(w.String(), report.Count(s.rate().Median()), report.Millis(s.p50().Median()),
			report.Millis(s.p99().Median()), s.p99().Spread(report.Millis), report.Millis(s.p999().Median()))
	}
	closed := report.NewTable(e.out, "Closed loop", closedHeads("Load", "Bytes a second", "To the other build")...)
	for _, w := range all[len(l.rates):] {
		rate, ratio := results[w].rate().Median(), ""
		if other := (workload{size: w.size, inFlight: w.inFlight, build: l.other}); other != w {
			ratio = report.Ratio(rate / results[other].rate().Median())
		}
		closed.Row(results[w].closedRow(w.String(), report.Bytes(rate*float64(w.size)), ratio)...)
	}
	return nil
}
