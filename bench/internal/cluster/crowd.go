package cluster

import (
	"context"
	"fmt"
	"syscall"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// spareFiles is what a process may need beside the crowd's connections.
const spareFiles = 256

// WithCrowd calls use while n more clients are connected and idle, and fails
// unless all keep their sessions. They have a process of their own, so that
// neither their files nor their heap are those of a node or of the busy client.
func (c *Cluster) WithCrowd(ctx context.Context, n int, use func() error) error {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	if uint64(n+spareFiles) > files.Cur {
		return fmt.Errorf("%d sessions need %d open files, and the limit is %d; raise it, or lower -sessions", n, n+spareFiles, files.Cur)
	}
	leader, err := c.Settle(ctx)
	if err != nil {
		return err
	}
	crowd, err := child.Start()
	if err != nil {
		return err
	}
	defer crowd.Kill()
	if _, err := child.Ask[child.None](ctx, crowd, "Crowd.Open", Invitation{c.addrs[leader.Position], n}); err != nil {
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

// Crowd is the child's side of [Cluster.WithCrowd].
type Crowd struct{ clients []*raftonce.Client }

// Invitation says where a crowd connects, and how large it is.
type Invitation struct {
	Addr    string
	Clients int
}

func (c *Crowd) Open(to Invitation, _ *child.None) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	c.clients, err = system.Dial(ctx, []string{to.Addr}, to.Clients)
	return err
}

func (c *Crowd) Close(child.None, *child.None) error {
	return load.Each(context.Background(), len(c.clients), system.Backlog, func(_ context.Context, i int) error {
		if err := c.clients[i].Err(); err != nil {
			return fmt.Errorf("an idle client ended: %w", err)
		}
		return c.clients[i].Close()
	})
}
