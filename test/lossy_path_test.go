package test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

// lossyPath loses one node's large packets, as when its MTU is too small.
type lossyPath struct {
	of    atomic.Value  // the node's ID
	reset time.Duration // if not 0, a proxy breaks a connection that has been silent for so long
}

func (p *lossyPath) configure(c *raftonce.Config) {
	connect, id := c.Dial, c.ID
	c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := connect(ctx, addr)
		if err != nil {
			return nil, err
		}
		return &lossyConn{Conn: conn, path: p, id: id}, nil
	}
}

// lossyConn goes silent at the first packet that is lost, and buffers all that follows.
type lossyConn struct {
	net.Conn
	path   *lossyPath
	id     string
	silent atomic.Bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if !c.silent.Load() && (len(p) <= 1400 || c.path.of.Load() != c.id) {
		return c.Conn.Write(p)
	}
	if !c.silent.Swap(true) && c.path.reset > 0 {
		time.AfterFunc(c.path.reset, func() { _ = c.Close() })
	}
	return len(p), nil
}

func TestLeaderWhoseEntriesGetNowhereGivesWayToFollowersThatHaveRestartedSince(t *testing.T) {
	for _, story := range []string{"only that", "its service is held too"} {
		t.Run(story, func(t *testing.T) {
			var path lossyPath
			inBubble(t, path.configure, func(_ *testing.T, b *bubble) {
				release := make(chan struct{})
				defer close(release)
				b.wantAckThoughBothFollowersRestart(strings.Repeat("x", 3000), func(leader *bubbleNode) {
					if path.of.Store(leader.id); story != "only that" {
						go func() { _ = leader.ReadStale(func() { <-release }) }()
						time.Sleep(200 * time.Millisecond)
					}
				})
			})
		})
	}
}

// Each new connection takes the entry into its buffers, sooner than the leader's patience runs out.
func TestLeaderThatWritesALargeEntryAgainAndAgainInVainGivesWay(t *testing.T) {
	t.Parallel()
	for reset, stallTimeout := range map[time.Duration]time.Duration{0: 15 * time.Second, 2 * time.Second: 5 * time.Second} {
		t.Run(fmt.Sprint("a stall timeout of ", stallTimeout), func(t *testing.T) {
			path := lossyPath{reset: reset}
			inBubble(t, func(c *raftonce.Config) {
				c.StallTimeout = stallTimeout
				path.configure(c)
			}, func(t *testing.T, b *bubble) {
				client := b.dial()
				defer func() { _ = client.Close() }()
				leader, _, _ := b.roles()
				path.of.Store(leader.id)
				pending := accept(t, client, strings.Repeat("x", 200<<10))
				b.within(stallTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
				wantReply(t, pending, "1")
			})
		})
	}
}
