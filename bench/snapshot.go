package main

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// snapshot times snapshots and restores at one size, and at ten times that.
type snapshot struct{ sessions, keys, blocks, runs int }

// A stocked cluster holds scale times the sessions, keys and service state.
type stocked struct {
	*cluster.Cluster
	scale int
	acked uint64

	rounds    []round
	elections uint64 // during the rounds
}

type round struct {
	cluster.Snapshot
	restart time.Duration
}

func (s *snapshot) declare(flags *flag.FlagSet) {
	option(flags, &s.sessions, "sessions", "1000", "`number` of sessions at the smaller size", positive)
	option(flags, &s.keys, "keys", "50000", "`number` of keys at the smaller size", positive)
	option(flags, &s.blocks, "state", "8192", "`KiB` of service state at the smaller size", positive)
	option(flags, &s.runs, "runs", "5", "`number` of runs at each size", positive)
}

func (s *snapshot) run(ctx context.Context, e env) error {
	// Both clusters are up throughout, so that their runs can take turns.
	return s.withStock(ctx, e, 1, func(small *stocked) error {
		return s.withStock(ctx, e, 10, func(large *stocked) error {
			for run := range s.runs {
				for _, c := range []*stocked{small, large} {
					if err := c.measure(ctx); err != nil {
						return fmt.Errorf("at %d×: %w", c.scale, err)
					}
				}
				e.logf("run %d of %d", run+1, s.runs)
			}
			s.tabulate(e, small, large)
			return nil
		})
	})
}

func (s *snapshot) withStock(ctx context.Context, e env, scale int, use func(*stocked) error) error {
	keys, blocks := scale*s.keys, scale*s.blocks
	return cluster.With(ctx, e.dir, func(running *cluster.Cluster) (uint64, error) {
		e.logf("stocking the cluster of %d×", scale)
		c := &stocked{Cluster: running, scale: scale, acked: uint64(keys + blocks)}
		err := c.stock(ctx, keys, blocks)
		if err == nil {
			err = c.WithCrowd(ctx, scale*s.sessions, func() error { return use(c) })
		}
		return c.acked, err
	})
}

// stock does not look at replies: a refusal shows in the count of applied commands.
func (c *stocked) stock(ctx context.Context, keys, blocks int) error {
	ctx, cancel := context.WithTimeout(ctx, 10*await.Patience)
	defer cancel()
	cmd, block := load.Command(load.CommandSize), counter.Block()
	for i := range keys {
		if _, err := c.Client.SubmitAsync(ctx, cmd, raftonce.WithKey("key-"+strconv.Itoa(i))); err != nil {
			return err
		}
	}
	for range blocks {
		if _, err := c.Client.SubmitAsync(ctx, block); err != nil {
			return err
		}
	}
	if err := c.Client.Flush(ctx); err != nil {
		return err
	}
	return c.Check(ctx, c.acked)
}

// measure works on the leader, where a stall would cause an election, and then
// restarts a follower from a snapshot of its own.
func (c *stocked) measure(ctx context.Context) error {
	// With a new entry, raft has something to snapshot.
	if err := c.Submit(ctx, load.Command(load.CommandSize)); err != nil {
		return err
	}
	c.acked++
	before, err := c.Settle(ctx)
	if err != nil {
		return err
	}
	var r round
	if r.Snapshot, err = c.Snapshot(ctx, before.Position); err != nil {
		return err
	}
	if _, err = c.Snapshot(ctx, before.Follower()); err != nil {
		return err
	}
	if r.restart, err = c.TimeRestart(ctx, c.acked, before.Follower()); err != nil {
		return err
	}
	after, err := c.Settle(ctx)
	if err != nil {
		return err
	}
	c.elections += after.Term - before.Term
	c.rounds = append(c.rounds, r)
	return nil
}

func (s *snapshot) tabulate(e env, small, large *stocked) {
	title := fmt.Sprintf("Medians of %d runs; 1× is %s sessions, %s keys and %s of service state",
		s.runs, count(s.sessions), count(s.keys), report.Bytes(float64(s.blocks*counter.BlockSize)))
	table := report.NewTable(e.out, title, "Figure", "1×", "Spread", "10×", "Spread", "Ratio")
	row := func(what string, unit report.Unit, pick func(round) float64) float64 {
		a, b := report.Of(small.rounds, pick), report.Of(large.rounds, pick)
		ratio := b.Median() / a.Median()
		table.Row(what, unit(a.Median()), a.Spread(unit), unit(b.Median()), b.Spread(unit), report.Ratio(ratio))
		return ratio
	}
	row("size", report.Bytes, func(r round) float64 { return float64(r.Bytes) })
	take := row("snapshot, to disk", report.Millis, func(r round) float64 { return float64(r.Take) })
	restore := row("restore, from the file", report.Millis, func(r round) float64 { return float64(r.Restore) })
	row("restart of a follower", report.Millis, func(r round) float64 { return float64(r.restart) })

	targets := report.NewTargets(e.out)
	targets.AtMost("snapshot at ten times the size", take, 12, report.Ratio)
	targets.AtMost("restore at ten times the size", restore, 12, report.Ratio)
	targets.AtMost("elections meanwhile", float64(small.elections+large.elections), 0, report.Count)
}
