package tcp_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
)

// pipes is a listener in memory. Under synctest it lets a test tell a
// connection dropped for room from one that timed out, on any machine.
type pipes struct {
	net.Listener
	accepts chan func() (net.Conn, error)
	closed  chan struct{}
}

func newPipes() *pipes {
	return &pipes{accepts: make(chan func() (net.Conn, error), 1), closed: make(chan struct{})}
}

func servePipes(t *testing.T, greet tcp.Greeter) (*pipes, *tcp.Port) {
	l := newPipes()
	port := tcp.Serve(l, nil, greet, slog.New(slog.DiscardHandler))
	t.Cleanup(port.Close)
	return l, port
}

func (l *pipes) Accept() (net.Conn, error) {
	select {
	case accept := <-l.accepts:
		return accept()
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipes) Close() error {
	close(l.closed)
	return nil
}

func (l *pipes) connect() net.Conn {
	near, far := net.Pipe()
	l.accepts <- func() (net.Conn, error) { return far, nil }
	return near
}

func (l *pipes) dial(t *testing.T) *tcp.Conn {
	t.Helper()
	dialer := tcp.Dialer{Connect: func(context.Context, string) (net.Conn, error) { return l.connect(), nil }}
	c, _, err := dialer.Dial(t.Context(), "port", nil)
	check(t, err)
	return c
}

// dropped reports whether the port has closed c, without letting time pass.
func dropped(c net.Conn) bool {
	_ = c.SetReadDeadline(time.Now())
	_, err := c.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

func expectOldestDropped(t *testing.T, strangers []net.Conn, excess int) {
	t.Helper()
	synctest.Wait()
	for i, c := range strangers {
		if got := dropped(c); got != (i < excess) {
			t.Fatalf("stranger %d is dropped: %t; want only the oldest %d dropped", i, got, excess)
		}
	}
}

func TestIdleStrangersAreBoundedAndLockNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const excess = 10
		l, _ := servePipes(t, echo)
		early := l.dial(t)
		synctest.Wait()
		var strangers []net.Conn
		for range tcp.MaxStrangers + excess {
			strangers = append(strangers, l.connect())
		}
		expectOldestDropped(t, strangers, excess)
		expectEcho(t, l.dial(t))
		expectEcho(t, early)
	})
}

func TestStrangersThatStopAfterTheHandshakeAreBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const excess = 10
		l, _ := servePipes(t, echo)
		early := l.dial(t)
		expectEcho(t, early)
		var strangers []net.Conn
		for range tcp.MaxStrangers + excess {
			c := l.dial(t)
			check(t, c.WriteFrames([]byte{0, 0, 0, 2, 'h'}))
			strangers = append(strangers, c)
		}
		expectOldestDropped(t, strangers, excess)
		expectEcho(t, l.dial(t))
		expectEcho(t, early)
	})
}

func TestAStrangerTimesOutAndAQuietClientDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := servePipes(t, echo)
		stranger, client := l.connect(), l.dial(t)
		time.Sleep(10 * tcp.HandshakeTimeout) // on the test's own clock
		if !dropped(stranger) {
			t.Error("the stranger is still connected")
		}
		expectEcho(t, client)
	})
}

func TestAPortGoesOnAfterAFailedAccept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := servePipes(t, echo)
		l.accepts <- func() (net.Conn, error) { return nil, errors.New("too many open files") }
		expectEcho(t, l.dial(t))
	})
}

func TestCloseEndsEveryConnectionAndWaitsForItsServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := make(chan struct{})
		l, port := servePipes(t, func(*tcp.Conn, []byte) ([]byte, func(), error) {
			return nil, func() { <-finish }, nil
		})
		client, stranger := l.dial(t), l.connect()
		synctest.Wait()

		returned := make(chan struct{}, 1)
		go func() {
			port.Close()
			returned <- struct{}{}
		}()
		synctest.Wait()
		if !dropped(client) || !dropped(stranger) {
			t.Errorf("the client is dropped: %t; the stranger: %t", dropped(client), dropped(stranger))
		}
		if len(returned) > 0 {
			t.Error("Close returned while a connection was being served")
		}
		close(finish)
		harness.Receive(t, "Close", returned)
		harness.Receive(t, "the listener to be closed", l.closed)
	})
}
