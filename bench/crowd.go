package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// crowdLimit is the target: within it, every client has an ack from the next leader.
const crowdLimit = 15 * time.Second

// crowd times how long many clients with TLS take to follow a change of leader.
type crowd struct {
	clients, trials int
	rsa             bool
}

// A rush is what it took for every client to get through.
type rush struct {
	took         time.Duration
	dials, terms int64
}

var leaderChanges = append([]fault{{name: "a transfer", strike: func(ctx context.Context, p *child.Process) error {
	_, err := child.Ask[child.None](ctx, p, "Node.Transfer", child.None{})
	return err
}}}, faults...)

func (w *crowd) declare(flags *flag.FlagSet) {
	option(flags, &w.clients, "clients", "2000", "`number` of clients", positive)
	option(flags, &w.trials, "trials", "3", "`number` of trials of each change of leader", positive)
	flags.BoolVar(&w.rsa, "rsa", false, "use RSA keys of 2,048 bits, not P-256")
}

func (w *crowd) run(ctx context.Context, e env) error {
	keys, err := cluster.NewKeys(w.rsa)
	if err != nil {
		return err
	}
	var arrival rush
	rushes := make([][]rush, len(leaderChanges))
	err = cluster.Setup{Keys: keys}.With(ctx, e.dir, func(c *cluster.Cluster) (acked uint64, err error) {
		clients, err := c.StartCrowd(w.clients)
		if err != nil {
			return 0, err
		}
		defer clients.Kill()
		if arrival, err = timeRush(ctx, c, func(cluster.Leader) (int64, error) { return c.OpenCrowd(ctx, clients, w.clients) }); err != nil {
			return 0, err
		}
		e.logf("all dial at once: %v", arrival)
		for trial := range w.trials {
			for i, change := range leaderChanges {
				r, err := w.try(ctx, c, clients, change)
				if err != nil {
					return acked, fmt.Errorf("%s: %w", change.name, err)
				}
				acked += 2 * uint64(w.clients)
				rushes[i] = append(rushes[i], r)
				e.logf("trial %d of %d, %s: %v", trial+1, w.trials, change.name, r)
			}
		}
		return acked, nil
	})
	if err != nil {
		return err
	}

	title := fmt.Sprintf("Until the last of %s clients with TLS is through; medians of %d trials", count(w.clients), w.trials)
	table := report.NewTable(e.out, title, "After", "Median", "Spread", "Dials a client", "Most elections")
	row := func(what string, all []rush) (longest float64) {
		took := report.Of(all, func(r rush) time.Duration { return r.took })
		dials := report.Of(all, func(r rush) int64 { return r.dials }).Median() / float64(w.clients)
		terms := slices.Max(report.Of(all, func(r rush) int64 { return r.terms }))
		table.Row(what, report.Millis(took.Median()), took.Spread(report.Millis), report.Number(dials), report.Count(terms))
		return slices.Max(took)
	}
	row("all dial at once", []rush{arrival})
	var longest float64
	for i, change := range leaderChanges {
		longest = max(longest, row(change.name, rushes[i]))
	}
	report.NewTargets(e.out).Under("the longest wait after a change of leader", longest, float64(crowdLimit), report.Millis)
	return nil
}

// try changes the leader, and makes the cluster whole again. Every client runs one
// command after each.
func (w *crowd) try(ctx context.Context, c *cluster.Cluster, clients *child.Process, change fault) (rush, error) {
	var struck int
	r, err := timeRush(ctx, c, func(leader cluster.Leader) (int64, error) {
		struck = leader.Position
		if err := change.strike(ctx, c.Nodes[struck]); err != nil {
			return 0, err
		}
		return child.Ask[int64](ctx, clients, "Crowd.Submit", child.None{})
	})
	if err != nil {
		return r, err
	}
	if err := c.Restart(ctx, struck); err != nil {
		return r, err
	}
	// The restart may have moved some clients, and their dials are no part of the next trial.
	_, err = child.Ask[int64](ctx, clients, "Crowd.Submit", child.None{})
	return r, err
}

// timeRush times move, which returns the number of dials that it took.
func timeRush(ctx context.Context, c *cluster.Cluster, move func(cluster.Leader) (int64, error)) (r rush, err error) {
	before, err := c.Settle(ctx)
	if err != nil {
		return r, err
	}
	start := time.Now()
	if r.dials, err = move(before); err != nil {
		return r, err
	}
	r.took = time.Since(start)
	after, err := c.Status(ctx, before.Follower())
	r.terms = int64(after.Term - before.Term)
	return r, err
}

func (r rush) String() string {
	return fmt.Sprintf("%s, %s dials, %d elections", report.Millis(float64(r.took)), count(int(r.dials)), r.terms)
}
