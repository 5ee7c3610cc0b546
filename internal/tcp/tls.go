package tcp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
)

// tlsRecord is the first byte of a TLS handshake.
const tlsRecord = 0x16

// TLS describes the connection's encryption, and is nil if it has none.
func (c *Conn) TLS() *tls.ConnectionState {
	secure, ok := c.Conn.(*tls.Conn)
	if !ok {
		return nil
	}
	state := secure.ConnectionState()
	return &state
}

// Close closes the connection at once. It sends no TLS alert, which could wait
// for a peer that does not read; a frame that is cut off shows by its length.
func (c *Conn) Close() error {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		return secure.NetConn().Close()
	}
	return c.Conn.Close()
}

// secureClient starts TLS on a connection that was dialled to addr.
func secureClient(ctx context.Context, raw net.Conn, addr string, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return raw, nil
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	secure := tls.Client(raw, config)
	return secure, secure.HandshakeContext(ctx)
}

// secureServer starts TLS if both sides want it, and refuses if only one does.
func secureServer(plain *Conn, config *tls.Config) (*Conn, error) {
	first, err := plain.r.Peek(1)
	switch {
	case err != nil:
		return plain, err
	case first[0] == tlsRecord && config == nil:
		return plain, &RefusedError{"this node does not use TLS"}
	case config == nil:
		return plain, nil
	case first[0] != tlsRecord:
		_, _ = plain.readGreeting() // unread input could make the refusal get lost
		return plain, &RefusedError{"this node requires TLS; give the other side a TLS config"}
	}
	secure := tls.Server(plain, config)
	return NewConn(secure), secure.Handshake()
}

// explainTLS turns the failures of TLS that will not pass into refusals.
func explainTLS(err error) error {
	var (
		notTLS     tls.RecordHeaderError
		unverified *tls.CertificateVerificationError
		alert      *net.OpError
	)
	switch {
	case errors.As(err, &notTLS) && strings.HasPrefix(string(notTLS.RecordHeader[:]), magic):
		return &RefusedError{"the node does not use TLS, and this side does; configure both alike"}
	case errors.As(err, &unverified):
		return &RefusedError{err.Error()}
	case errors.As(err, &alert) && alert.Op == "remote error":
		return &RefusedError{"the node turned down our TLS config or certificate: " + alert.Err.Error()}
	}
	return err
}
