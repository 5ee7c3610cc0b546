package typed

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"runtime"

	"github.com/raftonce/raftonce/internal/pack"
)

func (s *service[S]) Snapshot() (io.WriterTo, error) {
	if cloner, ok := any(s.state).(interface{ Clone() *S }); ok {
		return clone[S]{cloner.Clone()}, nil
	}
	encoded := new(chunks)
	_, err := pack.Write(encoded, s.state)
	return &encoded.Buffers, err
}

type clone[S any] struct{ state *S }

func (c clone[S]) WriteTo(w io.Writer) (int64, error) { return pack.Write(w, c.state) }

// chunks is a buffer that copies nothing as it grows.
type chunks struct{ net.Buffers }

func (c *chunks) Write(p []byte) (int, error) {
	const most = 1 << 20
	for rest := p; len(rest) > 0; {
		if n := len(c.Buffers); n == 0 || len(c.Buffers[n-1]) == cap(c.Buffers[n-1]) {
			c.Buffers = append(c.Buffers, make([]byte, 0, min(len(rest)+n*len(p), most)))
		}
		last := &c.Buffers[len(c.Buffers)-1]
		n := min(len(rest), cap(*last)-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

// smallSnapshot is the size from which Restore lets go of the old state first, so that two
// large ones are never in memory together. A node does not go on after a failure anyway.
const smallSnapshot = 1 << 20

func (s *service[S]) Restore(r io.Reader) error {
	start, err := io.ReadAll(io.LimitReader(r, smallSnapshot))
	var next S
	if len(start) == smallSnapshot {
		*s.state = next
		runtime.GC() // which would otherwise wait until the heap has doubled
	}
	if err == nil && s.initial != nil {
		next, err = pack.Decode[S](s.initial)
	}
	if err == nil {
		err = pack.Read(io.MultiReader(bytes.NewReader(start), r), &next)
	}
	if err != nil {
		return fmt.Errorf("the snapshot does not decode as a %T: %w", next, err)
	}
	*s.state = next
	return nil
}
