package member

import (
	"github.com/hashicorp/raft"
)

// Leader returns the member that leads, as far as this node knows. That is raft's word,
// unless other members have shown a term that raft has been too busy to hear of.
func (m *Member) Leader() raft.Server {
	if term, id := m.network.Latest(); term > m.Raft.CurrentTerm() {
		leader, _ := m.find(string(id))
		return leader
	}
	addr, id := m.Raft.LeaderWithID()
	return raft.Server{ID: id, Address: addr}
}

// Leads reports whether this node leads, by the same knowledge.
func (m *Member) Leads() bool {
	term, _ := m.network.Latest()
	return m.Raft.State() == raft.Leader && term <= m.Raft.CurrentTerm()
}

// News wakes its one reader when Leader or an Address may have changed without raft.
func (m *Member) News() <-chan struct{} { return m.news }
