package network

import (
	"context"
	"net"
	"sync"
	"time"
)

// Listener lends a socket to one life of a node. The socket stays open between
// lives, so that nobody else can take its port.
type Listener struct {
	socket Socket
	host   *Host

	closing   sync.Once  // a later life may have the socket by the second call
	accepting sync.Mutex // held in Accept, which must not outlast Close
}

// Listen lends socket to the host, until the listener is closed. It first drops
// the connections that an earlier life did not accept, as its exit would have.
func (h *Host) Listen(socket Socket) (*Listener, error) {
	for socket.SetDeadline(time.Now().Add(time.Millisecond)) == nil {
		stale, err := socket.Accept()
		if err != nil {
			break
		}
		_ = stale.Close()
	}
	return &Listener{socket: socket, host: h}, socket.SetDeadline(time.Time{})
}

// Addr returns the socket's address.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Accept returns a connection that breaks when the host is unplugged.
func (l *Listener) Accept() (net.Conn, error) {
	l.accepting.Lock()
	defer l.accepting.Unlock()
	if l.host.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	c, err := l.socket.Accept()
	if err != nil && l.host.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	if err != nil {
		return nil, err
	}
	return &accepted{c, l.host, context.AfterFunc(l.host.ctx, func() { _ = c.Close() })}, nil
}

// Close unplugs the host, and so releases whatever a rule holds of its calls.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		l.host.Unplug()
		err = l.socket.SetDeadline(time.Unix(1, 0))
		l.accepting.Lock()
		defer l.accepting.Unlock()
	})
	return err
}

type accepted struct {
	net.Conn
	host    *Host
	release func() bool
}

// Write fails from the moment that the host is unplugged, which closes c only soon after.
func (c *accepted) Write(p []byte) (int, error) {
	if c.host.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *accepted) Close() error {
	c.release()
	return c.Conn.Close()
}
