package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

const (
	patience = time.Minute      // for the cluster to come up
	downtime = 10 * time.Second // of a node that was killed, so that there is time to look at the page
)

var ids = []string{"n1", "n2", "n3"}

// cluster is the processes, and their temporary directory.
type cluster struct {
	layout
	processes map[string]*child.Process[struct{}, view]
}

// newCluster puts HTTP on port and the two after it, or on any that are free if port is 0.
func newCluster(port int) (*cluster, error) {
	addrs, err := child.FreeAddrs(2 * len(ids))
	if err != nil {
		return nil, err
	}
	c := &cluster{layout{Peers: map[string]string{}, HTTP: map[string]string{}}, map[string]*child.Process[struct{}, view]{}}
	for i, id := range ids {
		c.Peers[id], c.HTTP[id] = addrs[2*i], addrs[2*i+1]
		if port != 0 {
			c.HTTP[id] = net.JoinHostPort("127.0.0.1", strconv.Itoa(port+i))
		}
	}
	c.Dir, err = os.MkdirTemp("", "ledger-")
	return c, err
}

// start returns once the node listens.
func (c *cluster) start(ctx context.Context, id string) error {
	encoded, err := json.Marshal(c.layout)
	if err != nil {
		return err
	}
	process, err := child.Start[struct{}, view](id, id, string(encoded))
	if err != nil {
		return err
	}
	c.processes[id] = process
	_, err = c.ask(ctx, id)
	return err
}

func (c *cluster) ask(ctx context.Context, id string) (view, error) {
	process := c.processes[id]
	v, err := process.Ask(ctx, struct{}{})
	if err != nil && process.Kill() == nil {
		err = fmt.Errorf("%w:\n%s", err, process.LogTail())
	}
	return v, err
}

// startAll returns the leader, once every node is ready.
func (c *cluster) startAll(ctx context.Context) (leader string, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the cluster is not up after %v", patience))
	defer cancel()
	for _, id := range ids {
		if err := c.start(ctx, id); err != nil {
			return "", err
		}
	}
	for ready := 0; ready < len(ids) || leader == ""; time.Sleep(50 * time.Millisecond) {
		ready, leader = 0, ""
		for _, id := range ids {
			v, err := c.ask(ctx, id)
			if err != nil {
				return "", err
			}
			if v.Ready {
				ready++
			}
			if v.Leads {
				leader = id
			}
		}
	}
	return leader, nil
}

// keepUp starts again each node that dies, until ctx ends.
func (c *cluster) keepUp(ctx context.Context, out io.Writer) error {
	diedAt := map[string]time.Time{}
	for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
		for id, process := range c.processes {
			switch at, known := diedAt[id]; {
			case !process.Exited():
			case !known:
				diedAt[id] = time.Now()
				fmt.Fprintf(out, "%s has died, and starts again in %v\n", id, downtime)
			case time.Since(at) >= downtime:
				if err := c.start(ctx, id); err != nil {
					return err
				}
				delete(diedAt, id)
				fmt.Fprintf(out, "%s is back, as process %d\n", id, c.processes[id].Pid())
			}
		}
	}
	return nil
}

// close kills the processes and removes their files.
func (c *cluster) close() (err error) {
	for _, process := range c.processes {
		err = errors.Join(err, process.Kill())
	}
	return errors.Join(err, os.RemoveAll(c.Dir))
}
