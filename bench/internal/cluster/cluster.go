// Package cluster runs raftonce with its defaults and a process for each node.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// Cluster is three node processes, and a client in this one.
type Cluster struct {
	Client *raftonce.Client
	Nodes  [system.Replicas]*child.Process

	dir   string
	addrs []string
	setup Setup
}

// Setup is how a cluster differs from the usual one.
type Setup struct {
	Keys   Keys   // for mutual TLS
	OnDisk bool   // the service is a counter.Rows
	Build  string // the path of another build of this program, which then runs the nodes
}

// With founds a cluster under dir, calls use, and removes the cluster. use
// returns how many commands were acked, and each node must have applied as many.
func With(ctx context.Context, dir string, use func(*Cluster) (acked uint64, err error)) error {
	return Setup{}.With(ctx, dir, use)
}

// With is [With], for a cluster that is set up so.
func (s Setup) With(ctx context.Context, dir string, use func(*Cluster) (acked uint64, err error)) (err error) {
	c := &Cluster{setup: s}
	if c.dir, err = os.MkdirTemp(dir, "cluster"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.remove()) }()
	if err := c.found(ctx); err != nil {
		return err
	}
	acked, err := use(c)
	if err != nil {
		return err
	}
	return c.Check(ctx, acked)
}

func (c *Cluster) found(ctx context.Context) (err error) {
	if c.addrs, err = loopback.Addrs(len(c.Nodes)); err != nil {
		return err
	}
	for i := range c.Nodes {
		if err := c.Restart(ctx, i); err != nil {
			return err
		}
	}
	cfg := raftonce.ClientConfig{Addrs: c.addrs, Logger: system.Quiet}
	if cfg.TLS, err = c.setup.Keys.config(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, await.Patience)
	defer cancel()
	c.Client, err = raftonce.Dial(ctx, cfg)
	return err
}

func (c *Cluster) remove() (err error) {
	if c.Client != nil {
		err = c.Client.Close()
	}
	for _, node := range c.Nodes {
		if node != nil {
			node.Kill()
		}
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// Restart kills node i if it runs, and starts it on its directory.
func (c *Cluster) Restart(ctx context.Context, i int) (err error) {
	if c.Nodes[i] != nil {
		c.Nodes[i].Kill()
	}
	if c.setup.Build == "" {
		c.Nodes[i], err = child.Start()
	} else {
		c.Nodes[i], err = child.StartBuild(c.setup.Build)
	}
	if err != nil {
		return err
	}
	_, err = child.Ask[child.None](ctx, c.Nodes[i], "Node.Start", Seat{i, c.addrs, c.dir, c.setup.Keys, c.setup.OnDisk})
	return err
}

// Wipe kills node i, and starts it with an empty directory.
func (c *Cluster) Wipe(ctx context.Context, i int) error {
	c.Nodes[i].Kill()
	// Moved and not deleted, since that would load the disk which the other nodes share.
	dir := system.NodeConfig(i, c.addrs, c.dir, nil).Dir
	aside, err := os.MkdirTemp(c.dir, "wiped")
	if err == nil {
		err = os.Rename(dir, filepath.Join(aside, "node"))
	}
	if err != nil {
		return err
	}
	return c.Restart(ctx, i)
}

// TimeRestart kills the given nodes of an idle cluster, and times from their
// start until every node has applied the acked commands again.
func (c *Cluster) TimeRestart(ctx context.Context, acked uint64, nodes ...int) (time.Duration, error) {
	for _, i := range nodes {
		c.Nodes[i].Kill()
	}
	start := time.Now()
	err := load.Each(ctx, len(nodes), len(nodes), func(ctx context.Context, i int) error { return c.Restart(ctx, nodes[i]) })
	if err == nil {
		err = c.Check(ctx, acked)
	}
	return time.Since(start), err
}

// Submit runs one command, and waits for a bounded time.
func (c *Cluster) Submit(ctx context.Context, cmd []byte) error {
	ctx, cancel := context.WithTimeout(ctx, await.Patience)
	defer cancel()
	_, err := c.Client.Submit(ctx, cmd)
	return err
}

// Status asks node i.
func (c *Cluster) Status(ctx context.Context, i int) (Status, error) {
	return child.Ask[Status](ctx, c.Nodes[i], "Node.Status", child.None{})
}

// Usage asks node i: see [Node.Usage].
func (c *Cluster) Usage(ctx context.Context, i int, collect bool) (Usage, error) {
	return child.Ask[Usage](ctx, c.Nodes[i], "Node.Usage", collect)
}

// Snapshot asks node i: see [Node.Snapshot].
func (c *Cluster) Snapshot(ctx context.Context, i int) (Snapshot, error) {
	return child.Ask[Snapshot](ctx, c.Nodes[i], "Node.Snapshot", child.None{})
}

// Check fails unless each node comes to have applied exactly acked commands.
func (c *Cluster) Check(ctx context.Context, acked uint64) error {
	return counter.Check(ctx, acked, func() ([]uint64, error) {
		statuses, err := c.statuses(ctx)
		counts := make([]uint64, len(statuses))
		for i, status := range statuses {
			counts[i] = status.Counted
		}
		return counts, err
	})
}

// Leader is the node that leads, with its status.
type Leader struct {
	Status
	Position int
}

// Follower returns the position of another node.
func (l Leader) Follower() int { return (l.Position + 1) % system.Replicas }

// Settle waits until all nodes follow one leader, and have applied what any
// had applied when it was called.
func (c *Cluster) Settle(ctx context.Context) (leader Leader, err error) {
	statuses, err := c.statuses(ctx)
	if err != nil {
		return leader, err
	}
	var applied uint64
	for _, status := range statuses {
		applied = max(applied, status.Applied)
	}
	err = await.Until(ctx, "the nodes to agree", func() error {
		statuses, err := c.statuses(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(statuses, func(s Status) bool { return s.Leader == s.ID })
		if i < 0 || slices.ContainsFunc(statuses, func(s Status) bool {
			return s.Leader != statuses[i].ID || s.Term != statuses[i].Term || s.Applied < applied
		}) {
			return fmt.Errorf("they say %+v", statuses)
		}
		leader = Leader{statuses[i], i}
		return nil
	})
	return leader, err
}

func (c *Cluster) statuses(ctx context.Context) (statuses []Status, err error) {
	statuses = make([]Status, len(c.Nodes))
	for i := range statuses {
		if statuses[i], err = c.Status(ctx, i); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}
