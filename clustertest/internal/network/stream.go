package network

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// packet is how much of a write a narrow link carries at a time.
	packet = 8 << 10
	// On a brittle link, one write in so many is cut short.
	brittleness = 16
	// keepAlive is how long TCP takes, with Go's settings, to give up on a silent connection.
	keepAlive = 150 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// stream is one direction of a relay.
type stream struct {
	*relay
	link     Link
	from, to net.Conn
	writing  chan struct{} // holds a token during a write, which may wait for long
	tape     *tape         // if not nil, gets what is written
}

func (s *stream) run(framed bool, route Frame) {
	if framed {
		s.copyFrames(route)
	} else {
		buffer := buffers.Get().(*[16 << 10]byte)
		_, _ = io.CopyBuffer(s, struct{ io.Reader }{s.from}, buffer[:])
		buffers.Put(buffer)
	}
	s.awaitLink() // the end of a stream does not cross a cut either
	_ = s.to.Close()
}

// awaitLink returns the faults in force once the link carries, and false if the connection ends first.
func (s *stream) awaitLink() (current State, ok bool) {
	ok = s.net.Await(s.ctx, func(state *State) bool {
		current = *state
		return state.carries(s.link) && !s.lost.Load()
	})
	return current, ok
}

// Write is safe for concurrent use, and keeps p in one piece.
func (s *stream) Write(p []byte) (int, error) {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	s.tape.record(p)
	for rest := p; len(rest) > 0; {
		state, ok := s.awaitLink()
		part := rest
		if rate := state.Narrow[s.link]; ok && rate > 0 {
			part = rest[:min(len(rest), packet)]
			ok = sleep(s.ctx, time.Duration(len(part))*time.Second/time.Duration(rate))
		}
		if ok && state.Brittle[s.link] && rand.IntN(brittleness) == 0 {
			s.snap(part)
			ok = false
		}
		if !ok {
			return 0, net.ErrClosed
		}
		if _, err := s.to.Write(part); err != nil {
			return 0, err
		}
		rest = rest[len(part):]
	}
	return len(p), nil
}

// snap lets the start of p through. Then the connection breaks, or it falls silent, as
// when a router has forgotten it.
func (s *stream) snap(p []byte) {
	_, _ = s.to.Write(slices.Clip(p[:rand.IntN(len(p))]))
	if rand.IntN(4) == 0 {
		s.lost.Store(true)
		sleep(s.ctx, keepAlive)
	}
	s.hangUp()
}

// sleep reports whether that time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool { return Fate{Delay: d}.wait(ctx) }
