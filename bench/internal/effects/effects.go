// Package effects has the trials of lanes and links. Each runs in a child process of its own, and
// leaves its nodes to end with that.
package effects

import (
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/load"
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

// start starts nodes that run an emitter, unless adjust says otherwise.
func start(dir string, size int, adjust func(*raftonce.Config)) (system.Local, error) {
	return system.StartLocal(dir, size, func(cfg *raftonce.Config) {
		cfg.Service = emitter{}
		adjust(cfg)
	})
}
