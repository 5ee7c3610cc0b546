package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
)

const (
	periods = 10 // so that ten minutes have a row for each
	// Compaction makes usage a sawtooth, so a period reports the peak of many looks.
	looksPerPeriod = 60
)

// endurance runs at full speed for a long time, and then restarts the nodes.
type endurance struct {
	duration time.Duration
	inFlight int
}

type period struct {
	load.Sample
	peak cluster.Usage // over all nodes
}

func (d *endurance) declare(flags *flag.FlagSet) {
	option(flags, &d.duration, "duration", "10m", "`time` at full speed, which is reported in tenths", duration)
	option(flags, &d.inFlight, "load", "1024", "`number` of commands in flight", positive)
}

func (d *endurance) run(ctx context.Context, e env) error {
	return cluster.With(ctx, e.dir, func(c *cluster.Cluster) (uint64, error) {
		before, err := c.Settle(ctx)
		if err != nil {
			return 0, err
		}
		loop := load.Start(ctx, load.Callers(c.Client, d.inFlight), load.Command(load.CommandSize))
		history, err := d.watch(ctx, e, c, loop)
		acked, stopErr := loop.Stop()
		if err := errors.Join(err, stopErr); err != nil {
			return 0, err
		}
		after, err := c.Settle(ctx)
		if err != nil {
			return 0, err
		}
		fmt.Fprintf(e.out, "\n%s commands were acked, with %d elections.\n", report.Count(float64(acked)), after.Term-before.Term)
		judgeEndurance(report.NewTargets(e.out), history)

		one, err := c.TimeRestart(ctx, acked, after.Follower())
		if err != nil {
			return 0, err
		}
		all, err := c.TimeRestart(ctx, acked, 0, 1, 2)
		if err != nil {
			return 0, err
		}
		restarts := report.NewTable(e.out, "Restart after SIGKILL", "Of", "Until every command has applied again")
		restarts.Row("a follower", report.Millis(float64(one)))
		restarts.Row("all nodes, with an election", report.Millis(float64(all)))
		return acked + 1, c.Submit(ctx, load.Command(load.CommandSize))
	})
}

// watch prints each period as it ends, so that a run that fails shows how.
func (d *endurance) watch(ctx context.Context, e env, c *cluster.Cluster, loop *load.Loop) ([]period, error) {
	length := d.duration / periods
	title := count(d.inFlight) + " in flight; sizes are the peak of the largest node"
	table := report.NewTable(e.out, title, "Until", "Commands a second", "p50", "p99", "Live heap", "RSS", "Disk")
	history := make([]period, periods)
	for i := range history {
		p := &history[i]
		var group errgroup.Group
		group.Go(func() (err error) {
			p.Sample, err = loop.Measure(length)
			return err
		})
		group.Go(func() (err error) {
			p.peak, err = peakUsage(ctx, c, length)
			return err
		})
		if err := group.Wait(); err != nil {
			return nil, err
		}
		table.Row((length * time.Duration(i+1)).String(), report.Count(p.Rate), report.Millis(float64(p.P50)), report.Millis(float64(p.P99)),
			report.Bytes(float64(p.peak.Heap)), report.Bytes(float64(p.peak.RSS)), report.Bytes(float64(p.peak.Disk)))
	}
	return history, nil
}

func peakUsage(ctx context.Context, c *cluster.Cluster, length time.Duration) (peak cluster.Usage, err error) {
	for end := time.Now().Add(length); ; {
		for i := range c.Nodes {
			usage, err := c.Usage(ctx, i, false)
			if err != nil {
				return peak, err
			}
			peak = peak.Max(usage)
		}
		left := time.Until(end)
		if err := await.Sleep(ctx, min(left, length/looksPerPeriod)); err != nil || left <= 0 {
			return peak, err
		}
	}
}

func judgeEndurance(targets report.Targets, history []period) {
	change := history[len(history)-1].Rate/history[0].Rate - 1
	percent := func(v float64) string { return report.Number(100*v) + "%" }
	targets.AtMost("change in throughput, first tenth to last", math.Abs(change), 0.2, percent)

	// What grows steadily from nothing is twice as large in the second half.
	var halves [2]cluster.Usage
	for i, p := range history {
		half := &halves[2*i/len(history)]
		*half = half.Max(p.peak)
	}
	level := func(what string, first, second int64) {
		what += ", peak of the second half to that of the first"
		if first == 0 {
			targets.Unmeasured(what)
			return
		}
		targets.AtMost(what, float64(second)/float64(first), 1.2, report.Ratio)
	}
	level("live heap", halves[0].Heap, halves[1].Heap)
	level("RSS", halves[0].RSS, halves[1].RSS)
	level("disk", halves[0].Disk, halves[1].Disk)
}
