package network

import (
	"context"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// backlog bounds the connections that a socket in memory has not accepted.
const backlog = 256

// Memory is a medium with no sockets of the system, on which every wait is one that
// testing/synctest can skip. It is safe for concurrent use.
type Memory struct {
	latency time.Duration

	mu      sync.Mutex
	sockets map[string]*memorySocket
}

// NewMemory returns a medium on which bytes take from one to two times latency. That must
// be above zero, or a loop of retries would keep a simulated clock from moving.
func NewMemory(latency time.Duration) *Memory {
	return &Memory{latency: latency, sockets: map[string]*memorySocket{}}
}

// Latency is what NewMemory was given.
func (m *Memory) Latency() time.Duration { return m.latency }

// Listen makes up an address. It looks like loopback, where a node needs no TLS.
func (m *Memory) Listen() (Socket, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &memorySocket{addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7001 + len(m.sockets)}, queue: newDelayed[net.Conn]()}
	m.sockets[s.addr.String()] = s
	return s, nil
}

// Dial connects to a socket at once.
func (m *Memory) Dial(_ context.Context, addr string) (net.Conn, error) {
	s := m.socket(addr)
	up, down := newDelayed[[]byte](), newDelayed[[]byte]()
	if s == nil || s.queue.held() >= backlog {
		return nil, refused()
	}
	s.open.Add(1)
	accepted := &memoryConn{in: up, out: down, latency: m.latency, addr: s.addr, closed: sync.OnceFunc(func() { s.open.Add(-1) })}
	if s.queue.put(accepted, 1, 0) != nil {
		return nil, refused()
	}
	return &memoryConn{in: down, out: up, latency: m.latency, addr: s.addr, closed: func() {}}, nil
}

// Connections counts those to an address that the accepting side has not closed.
func (m *Memory) Connections(addr string) int { return int(m.socket(addr).open.Load()) }

func (m *Memory) socket(addr string) *memorySocket {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sockets[addr]
}

func refused() error {
	return &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
}

type memorySocket struct {
	addr  net.Addr
	queue *delayed[net.Conn]
	open  atomic.Int64
}

func (s *memorySocket) Accept() (net.Conn, error) { return s.queue.take() }
func (s *memorySocket) Addr() net.Addr            { return s.addr }

func (s *memorySocket) SetDeadline(t time.Time) error {
	s.queue.setDeadline(&s.queue.taker, t)
	return nil
}

func (s *memorySocket) Close() error {
	s.queue.close(&s.queue.taker)
	return nil
}
