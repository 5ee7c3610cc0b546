package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/report"
)

// diskPatience bounds the stocking of a cluster, and a join.
const diskPatience = 30 * time.Minute

// disk measures a service on boltstate whose state, or whose keys, are larger than memory should be.
type disk struct {
	small, large, keys int
	runs, inFlight     int
	span               load.Span
}

// onDisk is a cluster of such a service.
type onDisk struct {
	*cluster.Cluster
	acked uint64
	heap  int64 // the most that any node has had live
}

// diskFigures is what a run has found.
type diskFigures struct {
	restarts           [2]report.Series // at the smaller size, and the larger
	stateHeap, keyHeap int64
	join, longestWait  time.Duration
	elections          uint64
	ordered, random    float64 // new keys a second
}

func (d *disk) declare(flags *flag.FlagSet) {
	option(flags, &d.small, "small", "200", "`MiB` of state for the first restarts", positive)
	option(flags, &d.large, "large", "2048", "`MiB` of state for the next restarts, and the join", positive)
	option(flags, &d.keys, "keys", "10000000", "`number` of keys", positive)
	option(flags, &d.runs, "runs", "5", "`number` of restarts at each size", positive)
	option(flags, &d.inFlight, "load", "64", "`number` of commands in flight during the join", positive)
	spanOptions(flags, &d.span)
}

func (d *disk) run(ctx context.Context, e env) error {
	var f diskFigures
	for _, measure := range []func(context.Context, env, *onDisk, *diskFigures) error{d.measureState, d.measureKeys} {
		err := cluster.Setup{OnDisk: true}.With(ctx, e.dir, func(running *cluster.Cluster) (uint64, error) {
			c := &onDisk{Cluster: running}
			err := measure(ctx, e, c, &f)
			return c.acked, err
		})
		if err != nil {
			return err
		}
	}
	d.tabulate(e, f)
	return nil
}

func (d *disk) measureState(ctx context.Context, e env, c *onDisk, f *diskFigures) error {
	const blocksInMiB = 1 << 20 / counter.BlockSize
	block, has := counter.Block(), 0
	for i, size := range []int{d.small, d.large} {
		e.logf("stocking %d MiB", size)
		if err := c.stock(ctx, (size-has)*blocksInMiB, block, nil); err != nil {
			return err
		}
		has = size
		var times []time.Duration
		for range d.runs {
			took, err := c.timeRestart(ctx)
			if err != nil {
				return err
			}
			times = append(times, took)
		}
		f.restarts[i] = report.Of(times, func(t time.Duration) time.Duration { return t })
	}
	e.logf("joining")
	err := c.join(ctx, d.inFlight, f)
	f.stateHeap = c.heap
	return err
}

func (d *disk) measureKeys(ctx context.Context, e env, c *onDisk, f *diskFigures) error {
	e.logf("stocking %s keys", count(d.keys))
	cmd, start := load.Command(load.CommandSize), time.Now()
	if err := c.stock(ctx, d.keys, cmd, func() string { return uuid.Must(uuid.NewV7()).String() }); err != nil {
		return err
	}
	f.ordered = float64(d.keys) / time.Since(start).Seconds()

	callers := make([]load.Caller, 1024)
	for i := range callers {
		callers[i] = func(ctx context.Context, cmd []byte) error {
			_, err := c.Client.Submit(ctx, cmd, raftonce.WithKey(uuid.NewString()))
			return err
		}
	}
	sample, acked, err := load.Closed(ctx, callers, cmd, d.span)
	c.acked, f.random = c.acked+acked, sample.Rate
	if err = errors.Join(err, c.noteHeap(ctx)); err != nil {
		return err
	}
	leader, err := c.Settle(ctx)
	if f.keyHeap = c.heap; err == nil && uint64(leader.Keys) != c.acked {
		err = fmt.Errorf("%d of %d keys are kept", leader.Keys, c.acked)
	}
	return err
}

// stock submits cmd so many times, each with a key unless key is nil. A refusal shows in the count of applied commands.
func (c *onDisk) stock(ctx context.Context, times int, cmd []byte, key func() string) error {
	ctx, cancel := context.WithTimeout(ctx, diskPatience)
	defer cancel()
	for i := range times {
		var opts []raftonce.SubmitOption
		if key != nil {
			opts = append(opts, raftonce.WithKey(key()))
		}
		_, err := c.Client.SubmitAsync(ctx, cmd, opts...)
		if c.acked++; err == nil && i%(times/20+1) == 0 {
			err = c.noteHeap(ctx)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(c.Client.Flush(ctx), c.Check(ctx, c.acked), c.noteHeap(ctx))
}

func (c *onDisk) noteHeap(ctx context.Context) error {
	for i := range c.Nodes {
		usage, err := c.Usage(ctx, i, false)
		if err != nil {
			return err
		}
		c.heap = max(c.heap, usage.Heap)
	}
	return nil
}

// timeRestart kills a follower, and times from its start until it has applied a new command.
func (c *onDisk) timeRestart(ctx context.Context) (time.Duration, error) {
	leader, err := c.Settle(ctx)
	if err != nil {
		return 0, err
	}
	c.Nodes[leader.Follower()].Kill()
	if err := c.Submit(ctx, load.Command(load.CommandSize)); err != nil {
		return 0, err
	}
	c.acked++
	return c.TimeRestart(ctx, c.acked, leader.Follower())
}

// join wipes a follower under load, and waits until it is ready again.
func (c *onDisk) join(ctx context.Context, inFlight int, f *diskFigures) error {
	before, err := c.Settle(ctx)
	if err != nil {
		return err
	}
	var longest atomic.Int64
	callers := load.Callers(c.Client, inFlight)
	for i, call := range callers {
		callers[i] = func(ctx context.Context, cmd []byte) error {
			start := time.Now()
			err := call(ctx, cmd)
			for took, was := int64(time.Since(start)), longest.Load(); took > was && !longest.CompareAndSwap(was, took); {
				was = longest.Load()
			}
			return err
		}
	}
	loop, start := load.Start(ctx, callers, load.Command(load.CommandSize)), time.Now()
	if err = c.Wipe(ctx, before.Follower()); err == nil {
		err = c.awaitReady(ctx, before.Follower())
	}
	f.join = time.Since(start)
	acked, stopErr := loop.Stop()
	if c.acked += acked; errors.Join(err, stopErr) != nil {
		return errors.Join(err, stopErr)
	}
	after, err := c.Settle(ctx)
	f.longestWait, f.elections = time.Duration(longest.Load()), after.Term-before.Term
	return err
}

func (c *onDisk) awaitReady(ctx context.Context, node int) error {
	ctx, cancel := context.WithTimeout(ctx, diskPatience)
	defer cancel()
	for {
		status, err := c.Status(ctx, node)
		if err = errors.Join(err, c.noteHeap(ctx)); err != nil || (status.Ready && status.Counted > 0) {
			return err
		}
		if err := await.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

func (d *disk) tabulate(e env, f diskFigures) {
	const mib = 1 << 20
	table := report.NewTable(e.out, "A service on boltstate, with a process for each node", "Figure", "Measured")
	for i, size := range []int{d.small, d.large} {
		table.Row("restart of a follower with "+report.Bytes(float64(size)*mib), report.Millis(f.restarts[i].Median())+" ("+f.restarts[i].Spread(report.Millis)+")")
	}
	table.Row("join of a wiped follower", report.Millis(float64(f.join)))
	table.Row("new keys a second, in order of time", report.Count(f.ordered))
	table.Row("new keys a second, random, beside those", report.Count(f.random))

	targets := report.NewTargets(e.out)
	targets.AtMost("restart at the larger size, to the smaller", f.restarts[1].Median()/f.restarts[0].Median(), 2, report.Ratio)
	targets.Under("live heap with the larger state", float64(f.stateHeap), 256*mib, report.Bytes)
	targets.Under("live heap with "+count(d.keys)+" keys", float64(f.keyHeap), 256*mib, report.Bytes)
	targets.AtMost("elections during the join", float64(f.elections), 0, report.Count)
	targets.Under("longest wait of a command during the join", float64(f.longestWait), float64(time.Second), report.Millis)
}
