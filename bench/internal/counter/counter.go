// Package counter is the state machine that every system runs.
package counter

import (
	"bufio"
	"encoding/binary"
	"io"
	"sync/atomic"

	"github.com/raftonce/raftonce"
)

// BlockSize is the size of a [Block].
const BlockSize = 1024

const keep = 1 // the first byte of a block

// Block returns a command that the counter also keeps, so that its state grows.
func Block() []byte {
	block := make([]byte, BlockSize)
	block[0] = keep
	return block
}

// Counter replies to each command with the number of commands so far.
type Counter struct {
	applied atomic.Uint64
	blocks  [][]byte  // only appended to, so a snapshot can share it
	reply   [8]byte   // used again for each command, as a Service may
	_       [128]byte // replicas in one process must not share a cache line
}

// Applied may be called at any time.
func (c *Counter) Applied() uint64 { return c.applied.Load() }

// Count applies cmd.
func (c *Counter) Count(cmd []byte) uint64 {
	if len(cmd) == BlockSize && cmd[0] == keep {
		c.blocks = append(c.blocks, cmd)
	}
	return c.applied.Add(1)
}

func (c *Counter) Apply(_ *raftonce.Context, cmd []byte) ([]byte, error) {
	return binary.BigEndian.AppendUint64(c.reply[:0], c.Count(cmd)), nil
}

func (c *Counter) Snapshot() (io.WriterTo, error) { return view{c.Applied(), c.blocks}, nil }

func (c *Counter) Restore(r io.Reader) error {
	r = bufio.NewReader(r)
	var header [2]uint64
	if err := binary.Read(r, binary.BigEndian, &header); err != nil {
		return err
	}
	c.blocks = nil
	for range header[1] {
		block := make([]byte, BlockSize)
		if _, err := io.ReadFull(r, block); err != nil {
			return err
		}
		c.blocks = append(c.blocks, block)
	}
	c.applied.Store(header[0])
	return nil
}

type view struct {
	applied uint64
	blocks  [][]byte
}

func (v view) WriteTo(w io.Writer) (int64, error) {
	header := binary.BigEndian.AppendUint64(nil, v.applied)
	n, err := w.Write(binary.BigEndian.AppendUint64(header, uint64(len(v.blocks))))
	written := int64(n)
	for i := 0; err == nil && i < len(v.blocks); i++ {
		n, err = w.Write(v.blocks[i])
		written += int64(n)
	}
	return written, err
}
