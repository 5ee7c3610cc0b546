package tcp_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
)

// recording is a connection whose other side has said all it will, and takes anything.
type recording struct {
	net.Conn
	said io.Reader
}

func (r recording) Read(p []byte) (int, error)     { return r.said.Read(p) }
func (recording) Write(p []byte) (int, error)      { return len(p), nil }
func (recording) SetWriteDeadline(time.Time) error { return nil }
func (recording) Close() error                     { return nil }

func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(framed([]byte("one")), framed(nil), framed(make([]byte, 5000))))
	f.Add(framed([]byte("cut off"))[:6])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, stream []byte) {
		c := tcp.NewConn(recording{said: bytes.NewReader(stream)})
		for rest := stream; ; {
			frame, err := c.ReadFrame(frameLimit)
			if err != nil {
				if clean := err == io.EOF; clean != (len(rest) == 0) { //nolint:errorlint // A clean end is never wrapped.
					t.Fatalf("with %d bytes left, got the error %v", len(rest), err)
				}
				return
			}
			if !bytes.HasPrefix(rest, framed(frame)) {
				t.Fatalf("read the frame %x from %x", frame, rest)
			}
			rest = rest[len(framed(frame)):]
		}
	})
}

// Both sides read a greeting with the same code.
func FuzzHandshake(f *testing.F) {
	f.Add(greeting(tcp.Magic, tcp.Version, "hello"))
	f.Add(greeting(tcp.Magic, tcp.Version+1, ""))
	f.Add(append(append([]byte(tcp.Magic), tcp.Version), framed([]byte("\x01no"))...))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	f.Fuzz(func(t *testing.T, said []byte) {
		connect := func(context.Context, string) (net.Conn, error) { return recording{said: bytes.NewReader(said)}, nil }
		_, hello, err := tcp.Dialer{Connect: connect}.Dial(t.Context(), "node", nil)
		if err == nil && (len(hello) >= tcp.MaxHello || !bytes.HasPrefix(said, greeting(tcp.Magic, tcp.Version, string(hello)))) {
			t.Fatalf("took %x for the hello %x", said, hello)
		}
	})
}
