package tcp

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"time"
)

// warnInterval is the least time between two warnings that clients are refused.
const warnInterval = time.Minute

// Greeter judges the hello of a new connection. It returns the hello to answer
// with and the function that will serve the connection, which is closed when
// that returns. A *RefusedError is passed on to the other side.
type Greeter func(c *Conn, hello []byte) (answer []byte, serve func(), err error)

// Port accepts connections of every kind on one listener. It is safe for
// concurrent use.
type Port struct {
	listener net.Listener
	tls      *tls.Config
	greet    Greeter
	log      *slog.Logger
	running  sync.WaitGroup
	closed   chan struct{}

	turns turns
	// A connection that has had its turn moves on to a lobby of its own, so that a
	// crowd of newcomers cannot push out the handshakes that are paid for.
	strangers lobby // have not had their turn, or have not finished a handshake with no TLS
	securing  lobby // have had their turn, and have not finished their handshake
	mute      lobby // have sent no frame since

	mu     sync.Mutex
	warned time.Time             // when the log last heard that clients are refused
	conns  map[net.Conn]struct{} // nil once closed
}

// Serve starts accepting on l, which the port now owns. With a config, it
// accepts TLS only.
func Serve(l net.Listener, config *tls.Config, greet Greeter, log *slog.Logger) *Port {
	p := &Port{listener: l, tls: config, greet: greet, log: log, closed: make(chan struct{}), conns: map[net.Conn]struct{}{}}
	p.turns.free = runtime.GOMAXPROCS(0)
	files.addPorts(1)
	p.running.Go(p.accept)
	return p
}

func (p *Port) accept() {
	for {
		raw, err := p.listener.Accept()
		if err == nil {
			p.admit(raw)
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		select {
		case <-p.closed:
			return
		case <-time.After(100 * time.Millisecond): // out of file descriptors, most likely
			p.log.Warn("cannot accept a connection", "error", err)
		}
	}
}

// awaitSeat leaves later connections in the listener's queue meanwhile, where they take
// no file. It returns nil if the port closes.
func (p *Port) awaitSeat(raw net.Conn) *seat {
	for {
		if seat := files.enter(raw); seat != nil {
			return seat
		}
		select {
		case <-time.After(time.Millisecond):
		case <-p.closed:
			return nil
		}
	}
}

func (p *Port) admit(raw net.Conn) {
	seat := p.awaitSeat(raw)
	if seat == nil {
		_ = raw.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		_ = raw.Close()
		seat.leave()
		return
	}
	p.conns[raw] = struct{}{}
	leave := p.strangers.enter(raw)

	p.running.Go(func() {
		serve, err := p.handshake(raw, seat, leave)
		leave()
		if err == nil {
			serve()
		} else {
			p.log.Debug("turned a connection away", "from", raw.RemoteAddr(), "error", err)
		}
		_ = raw.Close()
		seat.leave()
		p.mu.Lock()
		delete(p.conns, raw)
		p.mu.Unlock()
	})
}

// handshake returns the function that serves raw. leave takes raw out of its first lobby.
func (p *Port) handshake(raw net.Conn, seat *seat, leave func()) (func(), error) {
	deadline := time.Now().Add(handshakeTimeout)
	if err := raw.SetDeadline(deadline); err != nil {
		return nil, err
	}
	plain, err := p.awaitTurn(raw, deadline)
	if err != nil {
		return nil, err
	}
	if p.tls != nil {
		leave()
		seat.begin()
		defer p.securing.enter(raw)()
	}
	c, err := secureServer(plain, p.tls)
	var (
		hello []byte
		serve func()
	)
	if err == nil {
		hello, err = c.readGreeting()
	}
	if err == nil {
		seat.begin()
		c.admit = func() error { return p.warnIfFull(seat.asClient()) }
		hello, serve, err = p.greet(c, hello)
	}
	if err != nil {
		if refusal := new(RefusedError); errors.As(err, &refusal) {
			_ = c.sendGreeting(refused, []byte(refusal.Reason[:min(len(refusal.Reason), maxHello-1)]))
		}
		return nil, err
	}
	if err := c.sendGreeting(accepted, hello); err != nil {
		return nil, err
	}
	return func() {
		leave := p.mute.enter(raw)
		defer leave()
		c.onSpeech = func() {
			if leave(); p.warnIfFull(seat.settle()) != nil {
				_ = raw.Close() // its next handshake will tell it why
			}
		}
		serve()
	}, raw.SetDeadline(time.Time{})
}

func (p *Port) awaitTurn(raw net.Conn, deadline time.Time) (*Conn, error) {
	if p.tls == nil {
		return NewConn(raw), nil
	}
	return p.turns.await(raw, deadline)
}

// warnIfFull returns its argument.
func (p *Port) warnIfFull(refusal error) error {
	if refusal == nil {
		return nil
	}
	p.mu.Lock()
	due := time.Since(p.warned) >= warnInterval
	if due {
		p.warned = time.Now()
	}
	p.mu.Unlock()
	if due {
		p.log.Warn("refusing clients", "error", refusal)
	}
	return refusal
}

// Close closes the listener and every connection, and waits until each serve
// function has returned.
func (p *Port) Close() {
	p.mu.Lock()
	conns := p.conns
	p.conns = nil
	p.mu.Unlock()
	if conns != nil {
		close(p.closed)
		files.addPorts(-1)
		_ = p.listener.Close()
	}
	for raw := range conns {
		_ = raw.Close()
	}
	p.running.Wait()
}
