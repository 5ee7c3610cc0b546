package tcp_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
)

// echo refuses a hello that starts with "no", and otherwise returns every frame.
func echo(c *tcp.Conn, hello []byte) ([]byte, func(), error) {
	if strings.HasPrefix(string(hello), "no") {
		return nil, nil, &tcp.RefusedError{Reason: strings.Repeat(string(hello), 2)}
	}
	return append([]byte("hello, "), hello...), func() {
		for {
			frame, err := c.ReadFrame(frameLimit)
			if err != nil || c.WriteFrames(framed(frame)) != nil {
				return
			}
		}
	}, nil
}

func expectEcho(t *testing.T, c *tcp.Conn) {
	t.Helper()
	check(t, c.SetReadDeadline(time.Now().Add(patience)))
	check(t, c.WriteFrames(framed([]byte("ping"))))
	if frame, err := c.ReadFrame(frameLimit); string(frame) != "ping" || err != nil {
		t.Fatalf("the echo is %q, %v", frame, err)
	}
}

func serveLoopback(t *testing.T) (addr string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(tcp.Serve(l, nil, echo, slog.New(slog.DiscardHandler)).Close)
	return l.Addr().String()
}

func greeting(magic string, version byte, hello string) []byte {
	return append(append([]byte(magic), version), framed([]byte("\x00"+hello))...)
}

// exchange sends bytes, and returns all that comes back before the port hangs up.
func exchange(t *testing.T, addr string, send []byte) string {
	t.Helper()
	raw, err := net.DialTimeout("tcp", addr, patience)
	check(t, err)
	defer func() { _ = raw.Close() }()
	check(t, raw.SetDeadline(time.Now().Add(patience)))
	_, err = raw.Write(send)
	check(t, err)
	check(t, raw.(*net.TCPConn).CloseWrite())
	answer, err := io.ReadAll(raw)
	check(t, err)
	return string(answer)
}

func TestEachSideGetsTheOthersHello(t *testing.T) {
	c, answer, err := tcp.Dialer{}.Dial(t.Context(), serveLoopback(t), []byte("n1"))
	check(t, err)
	defer func() { _ = c.Close() }()
	if string(answer) != "hello, n1" {
		t.Errorf("the answer is %q", answer)
	}
	expectEcho(t, c)
}

func TestAFrameRightBehindTheHelloIsNotLost(t *testing.T) {
	got := exchange(t, serveLoopback(t), append(greeting(tcp.Magic, tcp.Version, "n1"), framed([]byte("eager"))...))
	if want := string(greeting(tcp.Magic, tcp.Version, "hello, n1")) + string(framed([]byte("eager"))); got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestARefusalReachesTheDialerWithItsReasonHoweverLong(t *testing.T) {
	addr := serveLoopback(t)
	for _, hello := range []string{"no", strings.Repeat("no", tcp.MaxHello/3)} {
		_, _, err := tcp.Dialer{}.Dial(t.Context(), addr, []byte(hello))
		var refusal *tcp.RefusedError
		if !errors.As(err, &refusal) || !strings.HasPrefix(refusal.Reason, hello+"no") || !strings.Contains(err.Error(), addr) {
			t.Errorf("got %.100v", err)
		}
	}
}

// otherProtocols maps a part of the reason for a refusal to a greeting that earns it.
var otherProtocols = map[string][]byte{
	"does not speak the raftonce protocol": []byte("GET / HTTP/1.1\r\n\r\n"),
	"protocol versions differ":             greeting(tcp.Magic, tcp.Version+1, "n1"),
}

func TestAPortTellsAnotherProtocolWhyItHangsUp(t *testing.T) {
	addr := serveLoopback(t)
	for want, send := range otherProtocols {
		if got := exchange(t, addr, send); !strings.Contains(got, want) {
			t.Errorf("%q was answered with %q; want %q", send, got, want)
		}
	}
}

func TestAPortHangsUpOnAMalformedGreeting(t *testing.T) {
	addr := serveLoopback(t)
	start := append([]byte(tcp.Magic), tcp.Version)
	for name, rest := range map[string][]byte{
		"empty":     framed(nil),
		"cut off":   framed([]byte("\x00n1"))[:5],
		"too large": framed(make([]byte, tcp.MaxHello+1))[:5],
	} {
		if got := exchange(t, addr, append(start, rest...)); got != "" {
			t.Errorf("%s: answered with %q", name, got)
		}
	}
}

// dialStranger dials something that sends answer, if any, and then only listens.
// It fails the test unless the dialer hangs up.
func dialStranger(ctx context.Context, t *testing.T, answer []byte) error {
	near, far := net.Pipe()
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = far.Read(make([]byte, 100))
		_, _ = far.Write(answer)
		_, _ = io.Copy(io.Discard, far)
	}()
	dialer := tcp.Dialer{Connect: func(context.Context, string) (net.Conn, error) { return near, nil }}
	_, _, err := dialer.Dial(ctx, "stranger", nil)
	harness.Receive(t, "the dialer to hang up", hungUp)
	return err
}

func TestADialerRefusesAnotherProtocol(t *testing.T) {
	for want, answer := range otherProtocols {
		var refusal *tcp.RefusedError
		if err := dialStranger(t.Context(), t, answer); !errors.As(err, &refusal) || !strings.Contains(refusal.Reason, want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestADialerGivesUpOnSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := dialStranger(t.Context(), t, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("left alone: %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(tcp.HandshakeTimeout/2, cancel)
		if err := dialStranger(ctx, t, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
	})
}
