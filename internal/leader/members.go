package leader

import (
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// membersInterval is how soon a leader sees a change of address that nothing has told
// it of, as when an attached node's ClientAddr gives another answer.
const membersInterval = time.Second

// addresses returns where clients can reach the leader, and all members.
func (s *Server) addresses() (leader string, members []string) {
	leaderID := s.Cluster.Leader().ID
	for _, member := range s.Raft.GetConfiguration().Configuration().Servers {
		addr := s.Cluster.Address(member)
		if addr == "" || len(addr) > wire.MaxText || len(members) == wire.MaxMembers {
			continue
		}
		members = append(members, addr)
		if member.ID == leaderID {
			leader = addr
		}
	}
	return leader, members
}

// refreshMembers tells clients at once if the members have changed: this node may be
// the last that they know of. Only one goroutine calls it, so no old list follows a new one.
func (t *term) refreshMembers() {
	_, members := t.addresses()
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.Equal(members, t.members) {
		return
	}
	t.members = members
	for _, c := range t.conns {
		if c.confirms { // in protocol 1, a Pong only ever answers a Ping
			c.pong()
		}
	}
}

func (t *term) knownMembers() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.members
}

// pong sends a Pong, with the members unless the client has them. The caller holds term.mu.
func (c *conn) pong() {
	pong := new(wire.Pong)
	if !slices.Equal(c.members, c.term.members) {
		c.members, pong.Members = c.term.members, c.term.members
	}
	c.out.send(pong)
}
