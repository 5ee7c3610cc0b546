package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/examples/internal/child"
)

const nodeCount = 3

// A cluster is three node processes and their temporary directory.
type cluster struct {
	dir   string
	addrs []string
	nodes map[string]*child.Process[struct{}, raftonce.Status] // those that are up, by ID
}

func startCluster(paymentURL string) (*cluster, error) {
	addrs, err := child.FreeAddrs(nodeCount)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "auction-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for the nodes: %w", err)
	}
	c := &cluster{dir, addrs, map[string]*child.Process[struct{}, raftonce.Status]{}}
	for i := range nodeCount {
		id := strconv.Itoa(i)
		node, err := child.Start[struct{}, raftonce.Status]("node "+id, append([]string{id, dir, paymentURL}, addrs...)...)
		if err != nil {
			return nil, errors.Join(err, c.close(false))
		}
		c.nodes[id] = node
	}
	return c, nil
}

// leader returns the status of a node that says it leads, or else one with no ID.
func (c *cluster) leader(ctx context.Context) (leader raftonce.Status, _ error) {
	for _, node := range c.nodes {
		status, err := node.Ask(ctx, struct{}{})
		if err != nil {
			return leader, err
		}
		if status.Leader == status.ID && status.Term > leader.Term {
			leader = status
		}
	}
	return leader, nil
}

func (c *cluster) kill(id string) error {
	defer delete(c.nodes, id)
	return c.nodes[id].Kill()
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
