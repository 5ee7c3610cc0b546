package network

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/raftonce/raftonce/internal/queue"
)

// window is how many bytes may be unread before a write waits, as for a socket's buffers.
const window = 64 << 10

// memoryConn is one end of a connection in memory. It takes one Read and one Write at a time.
type memoryConn struct {
	in, out *delayed[[]byte]
	latency time.Duration
	addr    net.Addr
	closed  func()
	unread  []byte // of the last write that was taken
}

func (c *memoryConn) Read(p []byte) (n int, err error) {
	if len(c.unread) == 0 {
		c.unread, err = c.in.take()
	}
	n = copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, err
}

func (c *memoryConn) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := c.out.put(bytes.Clone(p), len(p), c.latency+rand.N(c.latency)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *memoryConn) Close() error {
	c.closed()
	c.in.close(&c.in.taker)
	c.out.close(&c.out.putter)
	return nil
}

func (c *memoryConn) LocalAddr() net.Addr  { return c.addr }
func (c *memoryConn) RemoteAddr() net.Addr { return c.addr }

func (c *memoryConn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *memoryConn) SetReadDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.taker, t)
	return nil
}

func (c *memoryConn) SetWriteDeadline(t time.Time) error {
	c.out.setDeadline(&c.out.putter, t)
	return nil
}

// delayed is a queue that delivers items in order, each after a delay of its own. It fails as a socket does.
type delayed[T any] struct {
	mu            sync.Mutex
	items         []queued[T]
	size          int
	putter, taker party
}

type queued[T any] struct {
	item T
	size int
	due  time.Time
}

// party is one side of a queue.
type party struct {
	wake     queue.Bell
	timer    *time.Timer
	waiting  bool
	deadline time.Time
	closed   bool
}

func newDelayed[T any]() *delayed[T] {
	return &delayed[T]{putter: party{wake: queue.NewBell()}, taker: party{wake: queue.NewBell()}}
}

func (p *party) err() error {
	switch {
	case p.closed:
		return net.ErrClosed
	case !p.deadline.IsZero() && time.Until(p.deadline) <= 0:
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (p *party) alert() {
	if p.waiting {
		p.wake.Ring()
	}
}

// wait gives q.mu up until p is alerted, or its deadline or the given time has come.
func (q *delayed[T]) wait(p *party, until time.Time) {
	if until.IsZero() || (!p.deadline.IsZero() && p.deadline.Before(until)) {
		until = p.deadline
	}
	var alarm <-chan time.Time
	if !until.IsZero() {
		if p.timer == nil {
			p.timer = time.NewTimer(time.Until(until))
		} else {
			p.timer.Reset(time.Until(until))
		}
		alarm = p.timer.C
	}
	p.waiting = true
	q.mu.Unlock()
	select {
	case <-p.wake:
	case <-alarm:
	}
	q.mu.Lock()
	p.waiting = false
}

func (q *delayed[T]) put(item T, size int, delay time.Duration) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		switch err := q.putter.err(); {
		case err != nil:
			return err
		case q.taker.closed:
			return syscall.EPIPE
		case q.size < window:
			q.items, q.size = append(q.items, queued[T]{item, size, time.Now().Add(delay)}), q.size+size
			q.taker.alert()
			return nil
		}
		q.wait(&q.putter, time.Time{})
	}
}

func (q *delayed[T]) take() (none T, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		switch err := q.taker.err(); {
		case err != nil:
			return none, err
		case len(q.items) == 0 && q.putter.closed:
			return none, io.EOF
		case len(q.items) == 0:
			q.wait(&q.taker, time.Time{})
		case time.Until(q.items[0].due) > 0:
			q.wait(&q.taker, q.items[0].due)
		default:
			first := queue.Pop(&q.items)
			q.size -= first.size
			q.putter.alert()
			return first.item, nil
		}
	}
}

func (q *delayed[T]) held() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.size
}

func (q *delayed[T]) setDeadline(p *party, t time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p.deadline = t
	p.alert()
}

func (q *delayed[T]) close(p *party) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p.closed = true
	q.putter.alert()
	q.taker.alert()
}
