package member

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// maxHeard bounds what is remembered of other nodes, past and present.
const maxHeard = 8 * wire.MaxMembers

// Roster is who the members are, where they are, and which of them leads. It is safe for
// concurrent use.
type Roster struct {
	cfg    *Config
	raft   *raft.Raft
	latest *latest
	news   queue.Bell

	mu    sync.Mutex
	heard map[string]wire.Hello // the latest from each member
}

// Members returns the latest configuration, in a slice of its own.
func (r *Roster) Members() []raft.Server {
	return slices.Clone(r.raft.GetConfiguration().Configuration().Servers)
}

func (r *Roster) find(id string) (raft.Server, bool) {
	for _, member := range r.Members() {
		if string(member.ID) == id {
			return member, true
		}
	}
	return raft.Server{}, false
}

// voters maps each voter's ID to its address.
func (r *Roster) voters() map[string]string {
	voters := map[string]string{}
	for _, member := range r.Members() {
		if member.Suffrage == raft.Voter {
			voters[string(member.ID)] = r.Address(member)
		}
	}
	return voters
}

// hear remembers where a member is, and what it runs.
func (r *Roster) hear(theirs wire.Hello) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.heard) >= maxHeard {
		clear(r.heard) // the next handshakes fill it again
	}
	if r.heard[theirs.ID].Addr != theirs.Addr {
		r.news.Ring()
	}
	r.heard[theirs.ID] = theirs
}

// forget drops the address that a member last gave.
func (r *Roster) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.heard, id)
}

// Address is where a member can be reached. What it last said itself goes before
// the configuration, which cannot be changed while moved nodes find no leader.
func (r *Roster) Address(member raft.Server) string {
	if string(member.ID) == r.cfg.ID {
		return r.cfg.Peers[r.cfg.ID]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if hello, ok := r.heard[string(member.ID)]; ok {
		return hello.Addr
	}
	return string(member.Address)
}

// Versions is the lowest of what the members run. One that has not been heard
// from counts as running the oldest.
func (r *Roster) Versions() wire.Versions {
	lowest := wire.Versions{Format: wire.Format, Service: r.cfg.ServiceVersion}
	members := r.Members()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, member := range members {
		if hello := r.heard[string(member.ID)]; string(member.ID) != r.cfg.ID {
			lowest = wire.Versions{Format: min(lowest.Format, hello.Format), Service: min(lowest.Service, hello.ServiceVersion)}
		}
	}
	return lowest
}

// Leader returns the member that leads, as far as this node knows. That is raft's word,
// unless this node knows of a term that raft has been too busy to hear of.
func (r *Roster) Leader() raft.Server {
	if term, id, _ := r.latest.get(); term > r.raft.CurrentTerm() {
		leader, _ := r.find(string(id))
		return leader
	}
	addr, id := r.raft.LeaderWithID()
	return raft.Server{ID: id, Address: addr}
}

// Leads reports whether this node leads, by the same knowledge.
func (r *Roster) Leads() bool {
	term, _, _ := r.latest.get()
	return r.raft.State() == raft.Leader && term <= r.raft.CurrentTerm()
}

// News wakes its one reader when Leader or an Address may have changed without raft.
func (r *Roster) News() <-chan struct{} { return r.news }

// inTouch reports whether this node leads, or has just heard from one that does.
func (r *Roster) inTouch() bool {
	return r.raft.State() == raft.Leader || time.Since(r.raft.LastContact()) < 2*r.cfg.RaftConfig.HeartbeatTimeout
}
