package peer

import (
	"sync"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/bell"
)

// later is the latest term that other members have shown. A raft whose disk hangs
// takes no request, and so goes on believing that it leads.
type later struct {
	news bell.Bell

	mu     sync.Mutex
	term   uint64
	leader raft.ServerID // empty if it is not known
}

func (l *later) note(term uint64, leader raft.ServerID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if term > l.term || (term == l.term && l.leader == "" && leader != "") {
		l.term, l.leader = term, leader
		l.news.Ring()
	}
}

// Latest returns the latest term that other members have shown, and its leader if
// that has called.
func (t *Transport) Latest() (term uint64, leader raft.ServerID) {
	t.later.mu.Lock()
	defer t.later.mu.Unlock()
	return t.later.term, t.later.leader
}
