package member

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// idleTimeout bounds silence on a connection that raft reads. Raft sets no deadline
// there, so it would keep the connections of a peer that has frozen.
const idleTimeout = 10 * time.Second

// streams is the accepting side of a raft.StreamLayer, on a port that raft shares with others.
type streams struct {
	addr     address
	incoming chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc
	presence presence
}

// newStreams returns a layer that advertises addr.
func newStreams(addr string) *streams {
	s := &streams{addr: address(addr), incoming: make(chan net.Conn)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Serve gives a member's connection to raft, and returns when raft is done with it.
func (s *streams) Serve(from raft.ServerID, link net.Conn) {
	in := &inbound{Conn: link, streams: s, from: from, closed: make(chan struct{})}
	select {
	case s.incoming <- in:
	case <-s.ctx.Done():
		return
	}
	defer context.AfterFunc(s.ctx, func() { _ = link.Close() })()
	<-in.closed
}

// Accept returns the next connection given to Serve.
func (s *streams) Accept() (net.Conn, error) {
	select {
	case c := <-s.incoming:
		return c, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Dial is never called, since a network makes its own calls.
func (*streams) Dial(raft.ServerAddress, time.Duration) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

// Addr returns the advertised address, which stays a name.
func (s *streams) Addr() net.Addr { return s.addr }

// Close breaks every connection, so that raft's Shutdown waits for no peer.
func (s *streams) Close() error {
	s.cancel()
	return nil
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

type inbound struct {
	net.Conn
	streams  *streams
	from     raft.ServerID
	answered time.Time // when the last answer was written; no request comes before that
	once     sync.Once
	closed   chan struct{}
	ended    bool // or the rest of a snapshot that paused could be read as a request
}

func (c *inbound) Read(p []byte) (int, error) {
	if c.ended {
		return 0, io.EOF
	}
	_ = c.SetDeadline(time.Now().Add(idleTimeout)) // if this fails, so does the read
	n, err := c.Conn.Read(p)
	c.ended = err != nil
	c.streams.presence.note(c.from, c.answered, err)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		err = io.EOF // raft logs any other as an error
	}
	return n, err
}

func (c *inbound) Write(p []byte) (int, error) {
	if c.streams.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	c.answered = time.Now()
	_ = c.SetWriteDeadline(c.answered.Add(idleTimeout))
	return c.Conn.Write(p)
}

func (c *inbound) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
