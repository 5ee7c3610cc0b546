// Package peer connects a node to the other members of its cluster.
package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/tcp"
)

// idleTimeout bounds silence on a connection that raft reads. Raft sets no
// deadline there, so a leader that froze halfway through a snapshot would hold
// its follower's main loop for ever.
const idleTimeout = 10 * time.Second

// Streams is a raft.StreamLayer on a port that raft shares with others.
type Streams struct {
	addr     address
	dial     func(ctx context.Context, addr string) (*tcp.Conn, error)
	incoming chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc
}

// NewStreams returns a layer that advertises addr.
func NewStreams(addr string, dial func(ctx context.Context, addr string) (*tcp.Conn, error)) *Streams {
	s := &Streams{addr: address(addr), dial: dial, incoming: make(chan net.Conn)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Serve gives an incoming connection to raft, and returns when raft is done with it.
func (s *Streams) Serve(link *tcp.Conn) {
	in := &inbound{Conn: link, ctx: s.ctx, closed: make(chan struct{})}
	select {
	case s.incoming <- in:
	case <-s.ctx.Done():
		return
	}
	defer context.AfterFunc(s.ctx, func() { _ = link.Close() })()
	<-in.closed
}

// Accept returns the next connection given to Serve.
func (s *Streams) Accept() (net.Conn, error) {
	select {
	case c := <-s.incoming:
		return c, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// errUnreachable tells a failed dial from a failure on a connection.
var errUnreachable = errors.New("unreachable")

// Dial connects to a member.
func (s *Streams) Dial(addr raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	link, err := s.dial(ctx, string(addr))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	return &outbound{Conn: link, ctx: s.ctx, release: context.AfterFunc(s.ctx, func() { _ = link.Close() })}, nil
}

// Addr returns the advertised address, which stays a name.
func (s *Streams) Addr() net.Addr { return s.addr }

// Close breaks every connection, so that raft's Shutdown waits for no peer.
func (s *Streams) Close() error {
	s.cancel()
	return nil
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

type outbound struct {
	net.Conn
	ctx     context.Context
	release func() bool
}

// Write fails from the moment of Close, which closes connections only soon after.
func (c *outbound) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *outbound) Close() error {
	c.release()
	return c.Conn.Close()
}

type inbound struct {
	net.Conn
	ctx    context.Context
	once   sync.Once
	closed chan struct{}
}

func (c *inbound) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout)) // if this fails, so does the read
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		err = io.EOF // raft logs any other as an error
	}
	return n, err
}

func (c *inbound) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	_ = c.SetWriteDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Write(p)
}

func (c *inbound) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
