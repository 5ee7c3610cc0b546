package network

import (
	"context"
	"io"
	"net"
	"sync"
)

// conn is the dialler's end of a relay.
type conn struct {
	net.Conn
	socket net.Conn
}

func (c conn) LocalAddr() net.Addr  { return c.socket.LocalAddr() }
func (c conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// relay puts a pipe before socket, and carries bytes between the two while
// their links allow. The pipe keeps the dialler's deadlines working meanwhile.
func (h *Host) relay(socket net.Conn, to string) net.Conn {
	near, far := net.Pipe()
	ctx, hangUp := context.WithCancel(h.ctx)
	closeBoth := func() {
		_ = far.Close()
		_ = socket.Close()
	}
	context.AfterFunc(ctx, closeBoth)
	up := &stream{net: h.net, ctx: ctx, hangUp: hangUp, link: Link{h.name, to}, from: far, to: socket}
	down := &stream{net: h.net, ctx: ctx, hangUp: hangUp, link: Link{to, h.name}, from: socket, to: far}

	started := h.net.spawn(func() {
		defer hangUp()
		var both sync.WaitGroup
		both.Go(func() { down.run(h.client, Frame{Client: h.name, Node: to, ToClient: true}) })
		up.run(h.client, Frame{Client: h.name, Node: to})
		both.Wait()
	})
	if !started {
		hangUp()
	}
	return conn{near, socket}
}

// stream is one direction of a relay.
type stream struct {
	net      *Network
	ctx      context.Context
	hangUp   context.CancelFunc
	link     Link
	from, to net.Conn
}

func (s *stream) run(framed bool, route Frame) {
	if framed {
		s.copyFrames(route)
	} else {
		_, _ = io.CopyBuffer(s, struct{ io.Reader }{s.from}, make([]byte, 16<<10))
	}
	s.awaitLink() // the end of a stream does not cross a cut either
	_ = s.to.Close()
}

func (s *stream) awaitLink() bool {
	return s.net.Await(s.ctx, func(state *State) bool { return state.carries(s.link) })
}

// Write is safe for concurrent use, and keeps p in one piece.
func (s *stream) Write(p []byte) (int, error) {
	if !s.awaitLink() {
		return 0, net.ErrClosed
	}
	return s.to.Write(p)
}
