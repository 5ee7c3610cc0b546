package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// failover times from a signal to the leader until the next ack.
type failover struct {
	trials, inFlight int
	calm             time.Duration
}

// A fault is a way to lose the leader.
type fault struct {
	name   string
	strike func(context.Context, *child.Process) error // returns once the process can ack nothing more
	limit  float64                                     // the target, in heartbeat timeouts
}

var faults = []fault{
	{"SIGKILL", func(_ context.Context, p *child.Process) error { p.Kill(); return nil }, 0.2},
	{"SIGSTOP", func(ctx context.Context, p *child.Process) error { return p.Freeze(ctx) }, 1.25},
}

func (f *failover) declare(flags *flag.FlagSet) {
	option(flags, &f.trials, "trials", "11", "`number` of trials of each signal", positive)
	option(flags, &f.inFlight, "load", "1", "`number` of other commands in flight throughout", positive)
	option(flags, &f.calm, "calm", "300ms", "least `time` for which the cluster is whole before a signal", duration)
}

func (f *failover) run(ctx context.Context, e env) error {
	outages := make([]report.Series, len(faults))
	var timeout float64
	err := cluster.With(ctx, e.dir, func(c *cluster.Cluster) (acked uint64, err error) {
		leader, err := c.Settle(ctx)
		if err != nil {
			return 0, err
		}
		timeout = float64(leader.HeartbeatTimeout)
		loop := load.Start(ctx, load.Callers(c.Client, f.inFlight), load.Command(load.CommandSize))
		defer func() {
			others, stopErr := loop.Stop()
			acked, err = acked+others, errors.Join(err, stopErr)
		}()
		for trial := range f.trials {
			for i, fault := range faults {
				outage, err := f.try(ctx, c, fault)
				if err != nil {
					return acked, fmt.Errorf("%s: %w", fault.name, err)
				}
				acked++
				outages[i] = append(outages[i], float64(outage))
				e.logf("trial %d of %d, %s: %s", trial+1, f.trials, fault.name, report.Millis(float64(outage)))
			}
		}
		return acked, nil
	})
	if err != nil {
		return err
	}

	title := fmt.Sprintf("From the signal to the next ack, in %d trials; the heartbeat timeout is %s", f.trials, report.Millis(timeout))
	table := report.NewTable(e.out, title, "Signal to the leader", "Median", "Spread", "To the timeout")
	for i, fault := range faults {
		table.Row(fault.name, report.Millis(outages[i].Median()), outages[i].Spread(report.Millis), report.Ratio(outages[i].Median()/timeout))
	}
	targets := report.NewTargets(e.out)
	for i, fault := range faults {
		targets.Under(fault.name+", to the heartbeat timeout", outages[i].Median()/timeout, fault.limit, report.Ratio)
	}
	targets.Under("SIGKILL, the further aim", outages[0].Median()/timeout, 0.05, report.Ratio)
	return nil
}

// try strikes the leader, times one new command, and makes the cluster whole again.
func (f *failover) try(ctx context.Context, c *cluster.Cluster, fault fault) (time.Duration, error) {
	// A random pause keeps the signal out of step with heartbeats.
	if err := await.Sleep(ctx, f.calm+rand.N(f.calm)); err != nil {
		return 0, err
	}
	before, err := c.Settle(ctx)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := fault.strike(ctx, c.Nodes[before.Position]); err != nil {
		return 0, err
	}
	if err := c.Submit(ctx, load.Command(load.CommandSize)); err != nil {
		return 0, err
	}
	outage := time.Since(start)

	survivor, err := c.Status(ctx, before.Follower())
	if err != nil {
		return 0, err
	}
	if survivor.Term <= before.Term {
		return 0, fmt.Errorf("a command was acked in term %d, whose leader was struck", before.Term)
	}
	if err := c.Restart(ctx, before.Position); err != nil {
		return 0, err
	}
	_, err = c.Settle(ctx)
	return outage, err
}
