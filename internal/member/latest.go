package member

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
)

// latest is the latest term that other members have shown, or the one after a term that this node
// has resigned. A raft whose disk hangs takes no request, and so goes on believing that it leads.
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

// keepRaftInLatestTerm tells raft of a term that no leader's call will. Raft steps down for the term of an
// answer, but does not take it. The others could then elect in an earlier one, which this node would hold to be over.
func (n *node) keepRaftInLatestTerm() {
	for n.tick(n.round() / 4) {
		if term, leader, _ := n.network.latest.get(); leader == "" && term > n.Raft.CurrentTerm() {
			n.network.follow(term)
		}
	}
}

// follow makes raft a follower in that term, by a heartbeat in nobody's name. It reports false
// if raft is in a later term already, or has been too busy.
func (n *network) follow(term uint64) bool {
	answers := make(chan raft.RPCResponse, 1)
	heartbeat := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, Term: term}
	n.pass(raft.RPC{Command: heartbeat, RespChan: answers})
	select {
	case answer := <-answers:
		own, ok := answer.Response.(*raft.AppendEntriesResponse)
		return ok && own.Term == term
	case <-n.streams.ctx.Done():
		return false
	}
}
