package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// idle measures what sessions cost while they do nothing.
type idle struct {
	sessions, inFlight, runs int
	span                     load.Span
}

// A footprint is what a cluster holds, in bytes.
type footprint struct{ snapshot, followerHeap, leaderHeap int64 }

// A company is the number of idle sessions beside the busy one.
type company int

func (c company) String() string { return count(int(c)) + " idle sessions" }

func (d *idle) declare(flags *flag.FlagSet) {
	option(flags, &d.sessions, "sessions", "10000", "`number` of idle clients", positive)
	option(flags, &d.inFlight, "load", "1024", "`number` of commands that the busy client has in flight", positive)
	option(flags, &d.runs, "runs", "5", "`number` of runs with the idle clients, and without", positive)
	spanOptions(flags, &d.span)
}

func (d *idle) run(ctx context.Context, e env) error {
	var empty, full footprint
	err := cluster.With(ctx, e.dir, func(c *cluster.Cluster) (_ uint64, err error) {
		if empty, err = weigh(ctx, c); err != nil {
			return 0, err
		}
		return 0, c.WithCrowd(ctx, d.sessions, func() (err error) {
			full, err = weigh(ctx, c)
			return err
		})
	})
	if err != nil {
		return err
	}
	cases := []company{0, company(d.sessions)}
	results, err := interleave(e, cases, d.runs, func(idlers company, _ int) (sample load.Sample, err error) {
		err = cluster.With(ctx, e.dir, func(c *cluster.Cluster) (acked uint64, err error) {
			err = c.WithCrowd(ctx, int(idlers), func() (err error) {
				sample, acked, err = load.Closed(ctx, load.Callers(c.Client, d.inFlight), load.Command(load.CommandSize), d.span)
				return err
			})
			return acked, err
		})
		return sample, err
	})
	if err != nil {
		return err
	}

	state := report.NewTable(e.out, "What "+cases[1].String()+" hold", "Where", "Without", "With", "A session")
	each := func(where string, without, with int64) float64 {
		bytes := float64(with-without) / float64(d.sessions)
		state.Row(where, report.Bytes(float64(without)), report.Bytes(float64(with)), report.Bytes(bytes))
		return bytes
	}
	inSnapshot := each("snapshot", empty.snapshot, full.snapshot)
	inHeap := each("a follower's heap", empty.followerHeap, full.followerHeap)
	each("the leader's heap, with the connections", empty.leaderHeap, full.leaderHeap)

	title := fmt.Sprintf("A client with %s in flight; medians of %d runs of %v", count(d.inFlight), d.runs, d.span.Measured)
	busy := report.NewTable(e.out, title, closedHeads("Beside", "Ratio")...)
	ratio := func(c company) float64 { return results[c].rate().Median() / results[0].rate().Median() }
	for _, c := range cases {
		busy.Row(results[c].closedRow(c.String(), report.Ratio(ratio(c)))...)
	}
	targets := report.NewTargets(e.out)
	targets.Under("a session in a snapshot", inSnapshot, 1024, report.Bytes)
	targets.Under("a session in a follower's heap", inHeap, 1024, report.Bytes)
	targets.AtLeast("throughput beside "+cases[1].String(), ratio(cases[1]), 0.9, report.Ratio)
	return nil
}

func weigh(ctx context.Context, c *cluster.Cluster) (footprint, error) {
	leader, err := c.Settle(ctx)
	if err != nil {
		return footprint{}, err
	}
	ofFollower, err := c.Usage(ctx, leader.Follower(), true)
	if err != nil {
		return footprint{}, err
	}
	ofLeader, err := c.Usage(ctx, leader.Position, true)
	if err != nil {
		return footprint{}, err
	}
	snapshot, err := c.Snapshot(ctx, leader.Position)
	return footprint{snapshot.Bytes, ofFollower.Heap, ofLeader.Heap}, err
}
