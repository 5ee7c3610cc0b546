package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

const pollInterval = 10 * time.Millisecond

// nodeIDs are also the places of the nodes in a cluster's addrs.
var nodeIDs = []string{"0", "1", "2"}

// A cluster is three node processes and their temporary directory.
type cluster struct {
	dir   string
	addrs []string
	nodes map[string]*child.Process[order, report] // those that are up, by ID
}

func newCluster() (*cluster, error) {
	addrs, err := child.FreeAddrs(len(nodeIDs))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ledger-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for the nodes: %w", err)
	}
	return &cluster{dir, addrs, map[string]*child.Process[order, report]{}}, nil
}

// start starts nodes on whatever files they have.
func (c *cluster) start(ids ...string) error {
	for _, id := range ids {
		node, err := child.Start[order, report]("node "+id, append([]string{id, c.dir}, c.addrs...)...)
		if err != nil {
			return err
		}
		c.nodes[id] = node
	}
	return nil
}

// kill signals the nodes together, so that none outlives another by much.
func (c *cluster) kill(ids ...string) (err error) {
	killed := make(chan error)
	for _, id := range ids {
		node := c.nodes[id]
		delete(c.nodes, id)
		go func() { killed <- node.Kill() }()
	}
	for range ids {
		err = errors.Join(err, <-killed)
	}
	return err
}

// await polls the nodes that are up until done is satisfied with their reports.
// Polling also notices a node that has died.
func (c *cluster) await(ctx context.Context, what string, done func([]report) bool) error {
	for tick := time.Tick(pollInterval); ; <-tick {
		var reports []report
		for _, node := range c.nodes {
			r, err := node.Ask(ctx, order{})
			if err != nil {
				return fmt.Errorf("waiting for %s: %w", what, err)
			}
			reports = append(reports, r)
		}
		if done(reports) {
			return nil
		}
	}
}

// leader waits until all the nodes that are up name the same one of them.
func (c *cluster) leader(ctx context.Context) (id string, err error) {
	err = c.await(ctx, "a leader", func(reports []report) bool {
		id = reports[0].Leader
		return c.nodes[id] != nil && !slices.ContainsFunc(reports, func(r report) bool { return r.Leader != id })
	})
	return id, err
}

// stop lets the nodes catch up with each other, and then has them commit and close their databases.
func (c *cluster) stop(ctx context.Context) error {
	if err := c.await(ctx, "the nodes to catch up", func(reports []report) bool {
		return !slices.ContainsFunc(reports, func(r report) bool { return r.Applied != reports[0].Applied })
	}); err != nil {
		return err
	}
	for _, node := range c.nodes {
		if _, err := node.Ask(ctx, order{Close: true}); err != nil {
			return err
		}
	}
	return nil
}

// close kills the nodes and removes their files.
func (c *cluster) close(showLogs bool) (err error) {
	for id, node := range c.nodes {
		if failure := c.kill(id); failure != nil {
			err = errors.Join(err, failure)
		} else if showLogs {
			fmt.Fprintf(os.Stderr, "--- log of node %s\n%s\n", id, node.LogTail())
		}
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}
