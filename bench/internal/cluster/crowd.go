package cluster

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// spareFiles is what a node keeps from its clients at the most, and a few for the busy one.
const spareFiles = 2100

// StartCrowd starts a process with room for n clients, so that neither their files
// nor their heap are those of a node or of the busy client. The caller must kill it.
func (c *Cluster) StartCrowd(n int) (*child.Process, error) {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	if uint64(n+spareFiles) > files.Cur {
		return nil, fmt.Errorf("%d clients need %d open files, and the limit is %d; raise it, or ask for fewer", n, n+spareFiles, files.Cur)
	}
	return child.Start()
}

// OpenCrowd has n clients dial at once, each with the address of every member. It
// returns the number of connections that they opened.
func (c *Cluster) OpenCrowd(ctx context.Context, crowd *child.Process, n int) (dials int64, err error) {
	return child.Ask[int64](ctx, crowd, "Crowd.Open", Invitation{c.addrs, c.setup.Keys, n, n})
}

// WithCrowd calls use while n more clients are connected and idle, and fails
// unless all keep their sessions.
func (c *Cluster) WithCrowd(ctx context.Context, n int, use func() error) error {
	leader, err := c.Settle(ctx)
	if err != nil {
		return err
	}
	crowd, err := c.StartCrowd(n)
	if err != nil {
		return err
	}
	defer crowd.Kill()
	if _, err := child.Ask[int64](ctx, crowd, "Crowd.Open", Invitation{[]string{c.addrs[leader.Position]}, c.setup.Keys, n, system.Backlog}); err != nil {
		return err
	}
	if err := c.awaitSessions(ctx, leader.Sessions+n); err != nil {
		return err
	}
	if err := use(); err != nil {
		return err
	}
	if _, err := child.Ask[child.None](ctx, crowd, "Crowd.Close", child.None{}); err != nil {
		return err
	}
	return c.awaitSessions(ctx, leader.Sessions)
}

func (c *Cluster) awaitSessions(ctx context.Context, want int) error {
	return await.Until(ctx, fmt.Sprintf("%d sessions", want), func() error {
		statuses, err := c.statuses(ctx)
		for _, status := range statuses {
			if status.Sessions != want {
				return fmt.Errorf("node %s has %d", status.ID, status.Sessions)
			}
		}
		return err
	})
}

// Crowd is the child's side of [Cluster.StartCrowd]. Open must be called first. It
// and Submit return the number of connections opened since either last returned.
type Crowd struct {
	clients []*raftonce.Client
	dials   atomic.Int64
}

// Invitation says where a crowd connects, how large it is, and how many come at once.
type Invitation struct {
	Addrs           []string
	Keys            Keys
	Clients, AtOnce int
}

func (c *Crowd) Open(to Invitation, dials *int64) (err error) {
	cfg := raftonce.ClientConfig{Addrs: to.Addrs, Dial: c.dial, Logger: system.Quiet}
	if cfg.TLS, err = to.Keys.config(); err != nil {
		return err
	}
	c.clients = make([]*raftonce.Client, to.Clients)
	return c.each(to.AtOnce, dials, func(ctx context.Context, i int) (err error) {
		c.clients[i], err = raftonce.Dial(ctx, cfg)
		return err
	})
}

// Submit has every client run one command, all at once.
func (c *Crowd) Submit(_ child.None, dials *int64) error {
	cmd := load.Command(load.CommandSize)
	return c.each(len(c.clients), dials, func(ctx context.Context, i int) error {
		_, err := c.clients[i].Submit(ctx, cmd)
		return err
	})
}

func (c *Crowd) each(atOnce int, dials *int64, do func(ctx context.Context, i int) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	err := load.Each(ctx, len(c.clients), atOnce, do)
	*dials = c.dials.Swap(0)
	return err
}

func (c *Crowd) dial(ctx context.Context, addr string) (net.Conn, error) {
	c.dials.Add(1)
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func (c *Crowd) Close(child.None, *child.None) error {
	return load.Each(context.Background(), len(c.clients), system.Backlog, func(_ context.Context, i int) error {
		if err := c.clients[i].Err(); err != nil {
			return fmt.Errorf("an idle client ended: %w", err)
		}
		return c.clients[i].Close()
	})
}
