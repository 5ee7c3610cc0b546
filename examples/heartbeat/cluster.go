package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/raftonce/raftonce/examples/internal/child"
)

// A cluster is three node processes and their temporary directory.
type cluster struct {
	naive     bool
	dir       string
	addrs     addrList
	raftAddrs addrList
	nodes     [nodeCount]*child.Process[order, answer] // nil while down
}

func startCluster(naive bool) (*cluster, error) {
	addrs, err := child.FreeAddrs(2 * nodeCount)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "heartbeat-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for the nodes: %w", err)
	}
	c := &cluster{naive: naive, dir: dir, addrs: addrs[:nodeCount], raftAddrs: addrs[nodeCount:]}
	for id := range c.nodes {
		if err := c.start(id); err != nil {
			return nil, errors.Join(err, c.close(false))
		}
	}
	return c, nil
}

func (c *cluster) start(id int) (err error) {
	args := []string{"node", "-id", strconv.Itoa(id), "-dir", c.dir, "-addrs", c.addrs.String(), "-v"}
	if c.naive {
		args = append(args, "-naive", "-raft-addrs", c.raftAddrs.String())
	}
	c.nodes[id], err = child.Start[order, answer]("node "+strconv.Itoa(id), args...)
	return err
}

func (c *cluster) kill(id int) error {
	p := c.nodes[id]
	c.nodes[id] = nil
	return p.Kill()
}

// reports returns each node's report, by id. That of a node that is down is empty.
func (c *cluster) reports(ctx context.Context) ([]report, error) {
	reports := make([]report, nodeCount)
	for id, p := range c.nodes {
		if p == nil {
			continue
		}
		a, err := p.Ask(ctx, orderReport)
		if err != nil {
			return nil, err
		}
		reports[id] = a.Report
	}
	return reports, nil
}

// leaderIn returns a node that says it leads.
func leaderIn(reports []report) (id int, ok bool) {
	for id, r := range reports {
		if r.Leader == strconv.Itoa(id) {
			return id, true
		}
	}
	return 0, false
}

// close kills the nodes and removes their files.
func (c *cluster) close(showLogs bool) error {
	var errs []error
	for id, p := range c.nodes {
		if p == nil {
			continue
		}
		if err := c.kill(id); err != nil {
			errs = append(errs, err)
		} else if showLogs {
			fmt.Fprintf(os.Stderr, "--- log of node %d\n%s\n", id, p.LogTail())
		}
	}
	return errors.Join(append(errs, os.RemoveAll(c.dir))...)
}
