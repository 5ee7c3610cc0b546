package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
)

// A cluster is three node processes and their temporary directory.
type cluster struct {
	naive     bool
	dir       string
	addrs     addrList
	raftAddrs addrList
	nodes     [nodeCount]*process // nil while down
}

func startCluster(naive bool) (*cluster, error) {
	addrs, err := freeAddrs(2 * nodeCount)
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

// freeAddrs picks ports below those that the system hands out by itself, so
// that no passing socket takes the port of a node while it is down.
func freeAddrs(n int) (addrs addrList, err error) {
	const lowest, highest, tries = 10000, 32767, 1000
	for range tries {
		addr := loopbackAddr(lowest + rand.IntN(highest-lowest+1))
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err != nil {
			continue
		}
		if err = l.Close(); err == nil && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
		if len(addrs) == n {
			return addrs, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("found only %d of %d free loopback ports", len(addrs), n), err)
}

func (c *cluster) start(id int) (err error) {
	args := []string{"node", "-id", strconv.Itoa(id), "-dir", c.dir, "-addrs", c.addrs.String(), "-v"}
	if c.naive {
		args = append(args, "-naive", "-raft-addrs", c.raftAddrs.String())
	}
	c.nodes[id], err = startProcess(id, args)
	return err
}

func (c *cluster) kill(id int) error {
	p := c.nodes[id]
	c.nodes[id] = nil
	return p.kill()
}

// reports returns each node's report, by id. That of a node that is down is empty.
func (c *cluster) reports(ctx context.Context) ([]report, error) {
	reports := make([]report, nodeCount)
	for id, p := range c.nodes {
		if p == nil {
			continue
		}
		a, err := p.ask(ctx, orderReport)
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
			fmt.Fprintf(os.Stderr, "--- log of node %d\n%s\n", id, p.logTail())
		}
	}
	return errors.Join(append(errs, os.RemoveAll(c.dir))...)
}
