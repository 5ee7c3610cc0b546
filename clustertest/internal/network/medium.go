package network

import (
	"context"
	"net"
	"time"
)

// A Medium carries bytes, with no faults of its own.
type Medium interface {
	// Listen reserves a new address.
	Listen() (Socket, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
	// Latency is the least time that anything takes to cross it.
	Latency() time.Duration
}

// A Socket is a listener whose Accept can be interrupted without closing it.
type Socket interface {
	net.Listener
	SetDeadline(time.Time) error
}

// Loopback is real TCP. Its sockets are of type *net.TCPListener.
type Loopback struct{}

// Listen takes a free port.
func (Loopback) Listen() (Socket, error) {
	return net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
}

// Dial connects to a socket.
func (Loopback) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// Latency is too short to count.
func (Loopback) Latency() time.Duration { return 0 }
