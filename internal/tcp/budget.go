package tcp

import (
	"container/list"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// unlimitedFiles stands for the limit on open files where there is none to speak of.
	unlimitedFiles = 1 << 24

	// An eighth of the limit, up to maxShare, is kept for the rest of the program, and
	// as much for strangers. Each node has filesPerPort more, for its files, its peers
	// and its operators.
	maxShare     = 1024
	filesPerPort = 32

	// A stranger is not closed for another's sake until it has had this long to begin its
	// handshake, and then this long to finish. Or in a crowd, none would ever finish.
	// Only half of them get the longer time, or those that stall would hold up the listener's queue.
	timeToBegin  = 100 * time.Millisecond
	timeToFinish = 2 * time.Second
)

// files is the budget of this process. The limit is the process's, so all of its
// ports share it.
var files budget

// Clients returns how many clients are connected to the ports of this process, and
// how many may be under its limit on open files.
func Clients() (connected, limit int) {
	files.mu.Lock()
	defer files.mu.Unlock()
	limit, _ = files.shares()
	return files.clients, limit
}

// budget keeps clients and strangers from using up the open files of a process.
//
// Every connection is a stranger until it has spoken after its handshake. Then a
// client counts against the clients' limit, and a peer or an operator not at all.
// Strangers may use the room that clients leave, and always have some of their own,
// since peers and operators begin as strangers.
type budget struct {
	mu        sync.Mutex
	ports     int
	clients   int
	strangers list.List // of *seat, oldest first
	finishing int       // the strangers that have been given timeToFinish
}

// shares needs b.mu. Clients get an eighth of the limit however low that is.
func (b *budget) shares() (clients, strangers int) {
	limit := maxFiles()
	share := min(limit/8, maxShare)
	return max(limit-2*share-b.ports*filesPerPort, limit/8), max(share, 1)
}

func (b *budget) addPorts(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ports += n
}

// enter counts c as a stranger. To make room it closes the oldest that has had its
// time, on whichever port. It returns nil if none has.
func (b *budget) enter(c net.Conn) *seat {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if clients, strangers := b.shares(); b.strangers.Len() >= strangers+max(clients-b.clients, 0) {
		oldest := b.strangers.Front()
		for oldest != nil && oldest.Value.(*seat).safeUntil.After(now) {
			oldest = oldest.Next()
		}
		if oldest == nil {
			return nil
		}
		evicted := oldest.Value.(*seat)
		evicted.unlist()
		_ = evicted.conn.Close()
	}
	s := &seat{budget: b, conn: c, safeUntil: now.Add(timeToBegin)}
	s.place = b.strangers.PushBack(s)
	return s
}

// checkRoom needs b.mu.
func (b *budget) checkRoom() error {
	if limit, _ := b.shares(); b.clients >= limit {
		return &RefusedError{fmt.Sprintf("this node's process has %d clients, which is all that its limit on open files (%d) "+
			"leaves room for; try later, or raise that limit", b.clients, maxFiles())}
	}
	return nil
}

// seat is one connection's part of a budget, whose mutex guards it.
type seat struct {
	budget    *budget
	conn      net.Conn
	safeUntil time.Time
	place     *list.Element // among the strangers, unless it has left them
	finishing bool
	isClient  bool // its hello said so
	counted   bool // among the clients
}

// begin notes that the other side has begun its handshake.
func (s *seat) begin() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, strangers := b.shares(); s.place != nil && !s.finishing && b.finishing < (strangers+1)/2 {
		s.finishing = true
		b.finishing++
	}
	if s.finishing {
		s.safeUntil = time.Now().Add(timeToFinish)
	} else {
		s.safeUntil = time.Now().Add(timeToBegin)
	}
}

// unlist takes the seat out of the strangers, if it is among them. It needs the budget's mutex.
func (s *seat) unlist() {
	if s.place != nil {
		s.budget.strangers.Remove(s.place)
	}
	if s.finishing {
		s.budget.finishing--
	}
	s.place, s.finishing = nil, false
}

// asClient marks the connection as a client's, and returns an error if there is no room for one.
func (s *seat) asClient() error {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.isClient = true
	return s.budget.checkRoom()
}

// settle takes the connection out of the strangers. It fails for a client if others
// have taken the last room since its hello.
func (s *seat) settle() error {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.isClient {
		if err := b.checkRoom(); err != nil {
			return err
		}
		s.counted = true
		b.clients++
	}
	s.unlist()
	return nil
}

// leave is called once, when the connection has been closed.
func (s *seat) leave() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.unlist()
	if s.counted {
		s.budget.clients--
	}
}
