package network

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// conn is the dialler's end of a relay.
type conn struct {
	net.Conn
	socket net.Conn
}

func (c conn) LocalAddr() net.Addr  { return c.socket.LocalAddr() }
func (c conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// relay carries the bytes of one connection, while their links allow.
type relay struct {
	net    *Network
	ctx    context.Context
	hangUp context.CancelFunc
	lost   atomic.Bool // nothing more gets through, and neither side is told
}

// relay puts a pipe before socket, which keeps the dialler's deadlines working while a link is cut.
func (h *Host) relay(socket net.Conn, addr, to string) net.Conn {
	near, far := net.Pipe()
	r := &relay{net: h.net}
	r.ctx, r.hangUp = context.WithCancel(h.ctx)
	context.AfterFunc(r.ctx, func() {
		_ = far.Close()
		_ = socket.Close()
	})
	up := &stream{relay: r, link: Link{h.name, to}, from: far, to: socket, writing: make(chan struct{}, 1), tape: h.net.tapes.start(addr)}
	down := &stream{relay: r, link: Link{to, h.name}, from: socket, to: far, writing: make(chan struct{}, 1)}

	started := h.net.spawn(func() {
		defer r.hangUp()
		var both sync.WaitGroup
		both.Go(func() { down.run(h.client, Frame{Client: h.name, Node: to, ToClient: true}) })
		up.run(h.client, Frame{Client: h.name, Node: to})
		both.Wait()
	})
	if !started {
		r.hangUp()
	}
	return conn{near, socket}
}

// While makes connections that break for good when ctx ends, as in a crash.
func While(ctx context.Context, dial func(context.Context, string) (net.Conn, error)) func(context.Context, string) (net.Conn, error) {
	return func(dialling context.Context, addr string) (net.Conn, error) {
		if ctx.Err() != nil {
			return nil, net.ErrClosed
		}
		conn, err := dial(dialling, addr)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
}
