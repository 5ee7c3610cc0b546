package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// identify settles which cluster is meant, and fails if Addrs name more than one.
// Otherwise the order of the addresses, or a node that happens to be down, would
// choose the cluster that gets an order. It waits for no node beyond surveyTimeout.
func (c *Client) identify(ctx context.Context) error {
	if c.cluster != uuid.Nil || len(c.Addrs) == 1 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	clusters := make([]uuid.UUID, len(c.Addrs))
	var greeting sync.WaitGroup
	for i, addr := range c.Addrs {
		greeting.Go(func() {
			if link, hello, err := c.dial(ctx, addr); err == nil {
				clusters[i] = hello.Cluster
				_ = link.Close()
			}
		})
	}
	greeting.Wait()

	first := 0
	for i, cluster := range clusters {
		if clusters[first] == uuid.Nil {
			first = i
		} else if cluster != uuid.Nil && cluster != clusters[first] {
			return fmt.Errorf("the addresses name two clusters, %s at %s and %s at %s; name the members of one only",
				clusters[first], c.Addrs[first], cluster, c.Addrs[i])
		}
	}
	c.cluster = clusters[first]
	return nil
}

// dialOurs connects to a node that is of our cluster, or of none yet.
func (c *Client) dialOurs(ctx context.Context, addr string) (*tcp.Conn, error) {
	link, hello, err := c.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	if c.cluster == uuid.Nil {
		c.cluster = hello.Cluster
	}
	if hello.Cluster != c.cluster && hello.Cluster != uuid.Nil {
		return nil, errors.Join(fmt.Errorf("the node at %s is of another cluster than the first that answered", addr), link.Close())
	}
	return link, nil
}

// dial connects to a node of any cluster.
func (c *Client) dial(ctx context.Context, addr string) (*tcp.Conn, wire.Hello, error) {
	link, greeting, err := c.Dialer.Dial(ctx, addr, wire.Hello{Purpose: wire.ForOperator, ID: c.member}.Encode())
	if err != nil {
		return nil, wire.Hello{}, err
	}
	hello, err := wire.DecodeHello(greeting)
	if err != nil {
		return nil, hello, errors.Join(err, link.Close())
	}
	return link, hello, nil
}
