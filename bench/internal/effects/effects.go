// Package effects has the trials of lanes and links. Each runs in a child process of its own, and
// leaves its nodes to end with that.
package effects

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// Trials is the child's side.
type Trials struct{}

// emitter is a service with no state. Each command has it emit some copies of that command.
type emitter struct{}

// order returns the command that emits so many effects in each of some lanes, which are named by their numbers.
func order(firstLane, lanes, each int) []byte {
	cmd := load.Command(load.CommandSize)
	for i, n := range []int{firstLane, lanes, each} {
		binary.BigEndian.PutUint32(cmd[4*i:], uint32(n))
	}
	return cmd
}

func (emitter) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	field := func(i int) int { return int(binary.BigEndian.Uint32(cmd[4*i:])) }
	for lane := field(0); lane < field(0)+field(1); lane++ {
		for range field(2) {
			if err := c.EffectOn(strconv.Itoa(lane), cmd); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

func (emitter) Snapshot() (io.WriterTo, error) { return strings.NewReader(""), nil }
func (emitter) Restore(io.Reader) error        { return nil }

func isFull(err error) bool {
	return errors.As(err, new(*raftonce.ServiceError)) && strings.Contains(err.Error(), raftonce.ErrLaneFull.Error())
}

// cluster is nodes in this process, and a client.
type cluster struct {
	addrs  []string
	nodes  []*raftonce.Node
	client *raftonce.Client
}

// start starts nodes that run an emitter, unless adjust says otherwise.
func start(dir string, size int, adjust func(*raftonce.Config)) (c cluster, err error) {
	if c.addrs, err = loopback.Addrs(size); err != nil {
		return c, err
	}
	for i := range size {
		cfg := system.NodeConfig(i, c.addrs, dir, emitter{})
		adjust(&cfg)
		node, err := raftonce.Start(cfg)
		if err != nil {
			return c, err
		}
		c.nodes = append(c.nodes, node)
	}
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	c.client, err = raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: c.addrs, Logger: system.Quiet})
	return c, err
}
