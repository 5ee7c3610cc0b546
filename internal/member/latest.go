package member

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
)

// latest is the latest term that other members have shown. A raft whose disk hangs
// takes no request, and so goes on believing that it leads.
type latest struct {
	news queue.Bell

	mu     sync.Mutex
	term   uint64
	leader raft.ServerID // empty if it is not known
	called time.Time     // when that last did
}

func (l *latest) note(term uint64, leader raft.ServerID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if term > l.term || (term == l.term && l.leader == "" && leader != "") {
		l.term, l.leader = term, leader
		l.news.Ring()
	}
	if term == l.term && leader != "" {
		l.called = time.Now()
	}
}

// get returns the term, and if its leader has called, who that is and when it last did.
func (l *latest) get() (term uint64, leader raft.ServerID, called time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.term, l.leader, l.called
}
