package tcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Each side starts with the magic, the protocol version, and one frame: a byte
// that says yes or no, and then a hello or the reason for the refusal.
const (
	magic    = "RONC"
	version  = 1
	accepted = 0
	refused  = 1

	maxHello         = 4 << 10
	handshakeTimeout = 5 * time.Second
)

// RefusedError means that the other side is there, and will not talk to us.
// Trying again is of no use until something is changed.
type RefusedError struct {
	Reason string
}

// The reason is quoted because it comes from the other side.
func (e *RefusedError) Error() string { return fmt.Sprintf("refused: %q", e.Reason) }

// Dialer opens connections. It is safe for concurrent use.
type Dialer struct {
	// Connect opens the underlying connection. If nil, TCP is used.
	Connect func(ctx context.Context, addr string) (net.Conn, error)
	// TLS, if not nil, secures it. The server's name defaults to the host dialled.
	TLS *tls.Config
}

// Dial connects, sends hello, and returns the other side's. It takes at most 5 seconds.
func (d Dialer) Dial(ctx context.Context, addr string, hello []byte) (*Conn, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := d.connect(ctx, addr)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	secure, err := secureClient(ctx, raw, addr, d.TLS)
	c := NewConn(secure)
	if err == nil {
		err = c.sendGreeting(accepted, hello)
	}
	var answer []byte
	if err == nil {
		answer, err = c.readGreeting()
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
		return nil, nil, fmt.Errorf("handshake with %s: %w", addr, explainTLS(err))
	}
	return c, answer, nil
}

func (d Dialer) connect(ctx context.Context, addr string) (net.Conn, error) {
	if d.Connect != nil {
		return d.Connect(ctx, addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func (c *Conn) sendGreeting(verdict byte, content []byte) error {
	err := c.WriteFrames(AppendFrame(append([]byte(magic), version), func(b []byte) []byte {
		return append(append(b, verdict), content...)
	}))
	c.deadline = time.Time{}
	return errors.Join(err, c.SetWriteDeadline(c.deadline))
}

func (c *Conn) readGreeting() ([]byte, error) {
	var start [len(magic) + 1]byte
	if _, err := io.ReadFull(c, start[:]); err != nil {
		return nil, err
	}
	if string(start[:len(magic)]) != magic {
		return nil, &RefusedError{"the other side does not speak the raftonce protocol"}
	}
	if theirs := start[len(magic)]; theirs != version {
		return nil, &RefusedError{fmt.Sprintf("protocol versions differ (%d and %d); upgrade the older side", version, theirs)}
	}
	frame, err := c.ReadFrame(maxHello)
	switch {
	case err != nil:
		return nil, err
	case len(frame) == 0:
		return nil, errors.New("empty greeting")
	case frame[0] != accepted:
		return nil, &RefusedError{string(frame[1:])}
	}
	return frame[1:], nil
}
