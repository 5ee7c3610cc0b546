package tcp_test

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
)

// securePipes is a port with TLS that notes each hello on which it starts to work,
// and then holds that handshake until finish is closed.
type securePipes struct {
	*pipes
	finish chan struct{}

	mu    sync.Mutex
	begun []int
}

func serveSecurePipes(t *testing.T) *securePipes {
	l := &securePipes{pipes: newPipes(), finish: make(chan struct{})}
	config := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		number, _ := strconv.Atoi(hello.ServerName[1:])
		l.mu.Lock()
		l.begun = append(l.begun, number)
		l.mu.Unlock()
		<-l.finish
		return nil, errors.New("the test is over")
	}}
	t.Cleanup(tcp.Serve(l, config, echo, slog.New(slog.DiscardHandler)).Close)
	t.Cleanup(func() { close(l.finish) })
	return l
}

// hello starts a handshake, and waits until the port has done what it can.
func (l *securePipes) hello(number int) net.Conn {
	c := l.connect()
	go func() { _ = tls.Client(c, &tls.Config{ServerName: "n" + strconv.Itoa(number)}).Handshake() }()
	synctest.Wait()
	return c
}

func (l *securePipes) started() []int {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.begun)
}

func TestHandshakesTakeTurnsNewestFirstAndNoneIsComputedForAClientThatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, turns := serveSecurePipes(t), runtime.GOMAXPROCS(0)
		for number := range 3 * turns {
			l.hello(number)
		}
		check(t, l.hello(3*turns).Close())
		if begun := l.started(); len(begun) != turns {
			t.Fatalf("%d handshakes began at once; want %d", len(begun), turns)
		}
		time.Sleep(tcp.MaxTurn) // on the test's own clock
		if next := l.started()[turns:]; len(next) != turns || slices.Min(next) != 2*turns {
			t.Fatalf("handshakes %v came next; want the newest", next)
		}
		time.Sleep(10 * tcp.MaxTurn)
		if begun := l.started(); len(begun) != 3*turns || slices.Contains(begun, 3*turns) {
			t.Fatalf("handshakes %v began; want all but the one whose client had gone", begun)
		}
	})
}

func TestNewcomersDoNotPushOutAHandshakeThatHasHadItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := serveSecurePipes(t)
		paidFor := l.hello(0)
		var strangers []net.Conn
		for range tcp.MaxStrangers + 1 {
			strangers = append(strangers, l.connect())
		}
		expectOldestDropped(t, strangers, 1)
		if dropped(paidFor) {
			t.Error("the handshake was dropped")
		}
	})
}

func TestStrangersThatStopWithinTheirHelloTakeNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := serveSecurePipes(t)
		for range 2 * runtime.GOMAXPROCS(0) {
			_, err := l.connect().Write([]byte("\x16\x03\x01\x01\x00half"))
			check(t, err)
		}
		l.hello(0)
		if len(l.started()) != 1 {
			t.Error("a whole hello had to wait")
		}
	})
}
