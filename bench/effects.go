package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/effects"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
	"github.com/raftonce/raftonce/bench/internal/report"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// outbox measures lanes, links, and what shards cost while they do nothing.
type outbox struct {
	lanes, waiting, clusters, runs int
	handling                       time.Duration
	span                           load.Span
}

func (o *outbox) declare(flags *flag.FlagSet) {
	option(flags, &o.lanes, "lanes", "1000", "`number` of busy lanes, and of workers", positive)
	option(flags, &o.handling, "handling", "50ms", "`time` that the handler takes", duration)
	option(flags, &o.waiting, "waiting", "100000", "`number` of lanes that wait", positive)
	option(flags, &o.clusters, "clusters", "16", "`number` of idle clusters", positive)
	option(flags, &o.runs, "runs", "5", "`number` of runs of each case", positive)
	spanOptions(flags, &o.span)
}

// inChild runs a trial in a new process and directory.
func inChild[Result, Trial any](ctx context.Context, e env, method string, trial func(dir string) Trial) (none Result, err error) {
	dir, err := os.MkdirTemp(e.dir, "")
	if err != nil {
		return none, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	p, err := child.Start()
	if err != nil {
		return none, err
	}
	defer p.Kill()
	return child.Call[Result](ctx, p, method, trial(dir))
}

func (o *outbox) run(ctx context.Context, e env) error {
	sound, kept, err := o.measureLanes(ctx, e)
	if err != nil {
		return err
	}
	link, err := o.measureLink(ctx, e)
	if err != nil {
		return err
	}
	weight, err := inChild[effects.Weight](ctx, e, "Trials.Waiting", func(dir string) effects.WaitingTrial { return effects.WaitingTrial{Dir: dir, Lanes: o.waiting} })
	if err != nil {
		return err
	}
	apart, apartErr := o.measureIdle(ctx, e, false)
	linked, linkedErr := o.measureIdle(ctx, e, true)
	if err := errors.Join(apartErr, linkedErr); err != nil {
		return err
	}
	percent := func(v float64) string { return report.Number(100*v) + "%" }
	each := float64(weight.Bytes)/float64(o.waiting) - load.CommandSize
	rest := report.NewTable(e.out, "At rest", "Figure", "Measured")
	rest.Row("a lane that waits to try again, on the leader, beyond its effect's body", report.Bytes(each))
	rest.Row("goroutines for "+count(o.waiting)+" of those", count(weight.Goroutines))
	rest.Row(count(o.clusters)+" idle clusters in three processes, of one core", percent(apart))
	rest.Row("the same, with a link from each to every other", percent(linked))

	targets := report.NewTargets(e.out)
	targets.AtLeast("effects a second", sound, 15_000, report.Count)
	targets.AtLeast("what a sound lane keeps beside dead ones", kept, 0.9, report.Ratio)
	targets.AtLeast("a link, to a client", link, 0.4, report.Ratio)
	targets.Under("a lane that waits", each, 400, report.Bytes)
	targets.Under("idle clusters", apart, 0.25, percent)
	return nil
}

// measureLanes returns the rate with no dead lane, and the part of that which a sound lane keeps beside some.
func (o *outbox) measureLanes(ctx context.Context, e env) (rate, kept float64, _ error) {
	const sound, reporting, tenthDead = "all sound", "all sound, each effect with a report", "a tenth dead, and full"
	trials := map[string]effects.LanesTrial{sound: {}, reporting: {Reports: true}, tenthDead: {Dead: o.lanes / 10}}
	cases := []string{sound, reporting, tenthDead}
	results, err := interleave(e, cases, o.runs, func(name string, _ int) (load.Sample, error) {
		return inChild[load.Sample](ctx, e, "Trials.Lanes", func(dir string) effects.LanesTrial {
			t := trials[name]
			t.Dir, t.Lanes, t.Handling, t.Span = dir, o.lanes, o.handling, o.span
			return t
		})
	})
	if err != nil {
		return 0, 0, err
	}
	title := fmt.Sprintf("%s lanes, and a handler of %v; medians of %d runs of %v", count(o.lanes), o.handling, o.runs, o.span.Measured)
	table := report.NewTable(e.out, title, "Lanes", "Effects a second", "Spread", "A command's p50", "p99", "p99.9", "For each sound lane")
	ratio := func(name string) float64 {
		return results[name].rate().Median() / float64(o.lanes-trials[name].Dead) / (results[sound].rate().Median() / float64(o.lanes))
	}
	for _, name := range cases {
		table.Row(results[name].closedRow(name, report.Millis(results[name].p999().Median()), report.Ratio(ratio(name)))...)
	}
	return results[sound].rate().Median(), ratio(tenthDead), nil
}

// sending is how many messages each command of a link's sender emits, or 0 for a client.
type sending int

func (s sending) String() string {
	if s == 0 {
		return "a client"
	}
	return fmt.Sprintf("a link, with %d for each command of its sender", int(s))
}

// measureLink returns the ratio of a link that is kept busy to a client.
func (o *outbox) measureLink(ctx context.Context, e env) (float64, error) {
	cases := []sending{0, 64, 1}
	results, err := interleave(e, cases, o.runs, func(each sending, _ int) (load.Sample, error) {
		return inChild[load.Sample](ctx, e, "Trials.Link", func(dir string) effects.LinkTrial { return effects.LinkTrial{Dir: dir, Each: int(each), Span: o.span} })
	})
	if err != nil {
		return 0, err
	}
	table := report.NewTable(e.out, fmt.Sprintf("Into one cluster; medians of %d runs of %v", o.runs, o.span.Measured), "From", "Messages a second", "Spread", "Ratio")
	ratio := func(s sending) float64 { return results[s].rate().Median() / results[0].rate().Median() }
	for _, s := range cases {
		table.Row(s.String(), report.Count(results[s].rate().Median()), results[s].rate().Spread(report.Count), report.Ratio(ratio(s)))
	}
	return ratio(cases[1]), nil
}

// measureIdle returns the part of one core that the hosts use together.
func (o *outbox) measureIdle(ctx context.Context, e env, linked bool) (float64, error) {
	addrs, err := loopback.Addrs(o.clusters * system.Replicas)
	if err != nil {
		return 0, err
	}
	rack := effects.Rack{Addrs: slices.Collect(slices.Chunk(addrs, system.Replicas)), Linked: linked}
	if rack.Dir, err = os.MkdirTemp(e.dir, ""); err != nil {
		return 0, err
	}
	var hosts []*child.Process
	for rack.Position = range system.Replicas {
		p, err := child.Start()
		if err != nil {
			return 0, err
		}
		defer p.Kill()
		if _, err := child.Ask[child.None](ctx, p, "Host.Start", rack); err != nil {
			return 0, err
		}
		hosts = append(hosts, p)
	}
	var used time.Duration
	read := func() error {
		used = 0
		for _, p := range hosts {
			own, err := child.Ask[time.Duration](ctx, p, "Host.Processor", child.None{})
			if used += own; err != nil {
				return err
			}
		}
		return nil
	}
	if err := errors.Join(await.Until(ctx, "the clusters", read), await.Sleep(ctx, o.span.Measured), await.Until(ctx, "the links", read)); err != nil {
		return 0, err
	}
	before, began := used, time.Now()
	err = errors.Join(await.Sleep(ctx, time.Duration(o.runs)*o.span.Measured), await.Until(ctx, "the clusters", read))
	return float64(used-before) / float64(time.Since(began)), err
}
