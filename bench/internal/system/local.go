package system

import (
	"context"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/loopback"
)

// Local is nodes that end with this process, and a client.
type Local struct {
	Addrs  []string
	Nodes  []*raftonce.Node
	Client *raftonce.Client
}

// StartLocal starts nodes whose Service is set by adjust.
func StartLocal(dir string, size int, adjust func(*raftonce.Config)) (c Local, err error) {
	if c.Addrs, err = loopback.Addrs(size); err != nil {
		return c, err
	}
	for i := range size {
		cfg := NodeConfig(i, c.Addrs, dir, nil)
		adjust(&cfg)
		node, err := raftonce.Start(cfg)
		if err != nil {
			return c, err
		}
		c.Nodes = append(c.Nodes, node)
	}
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	c.Client, err = raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: c.Addrs, Logger: Quiet})
	return c, err
}
