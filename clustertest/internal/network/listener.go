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
	socket *net.TCPListener
	host   *Host

	accepting sync.Mutex // held in Accept, which must not outlast Close
}

// Listen lends socket to the host, until the listener is closed.
func (h *Host) Listen(socket *net.TCPListener) (*Listener, error) {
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
	return &accepted{c, context.AfterFunc(l.host.ctx, func() { _ = c.Close() })}, nil
}

// Close unplugs the host, and so releases whatever a rule holds of its calls.
func (l *Listener) Close() error {
	l.host.Unplug()
	err := l.socket.SetDeadline(time.Unix(1, 0))
	l.accepting.Lock()
	defer l.accepting.Unlock()
	return err
}

type accepted struct {
	net.Conn
	release func() bool
}

func (c *accepted) Close() error {
	c.release()
	return c.Conn.Close()
}
