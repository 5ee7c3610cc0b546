package tcp

import (
	"container/list"
	"net"
	"sync"
)

// maxStrangers bounds the connections in a lobby.
const maxStrangers = 1024

// lobby holds connections that have yet to say something. When it is full the
// oldest is closed, so idle ones cannot lock out a real client.
type lobby struct {
	mu      sync.Mutex
	waiting list.List // of net.Conn, oldest first
}

// enter returns the function that takes c out again, which may be called twice.
func (l *lobby) enter(c net.Conn) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() >= maxStrangers {
		_ = l.waiting.Remove(l.waiting.Front()).(net.Conn).Close()
	}
	place := l.waiting.PushBack(c)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(place)
	}
}
