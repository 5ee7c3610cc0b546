package leader

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/bell"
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

// members is the addresses that a term gives its clients.
type members struct {
	changed bell.Bell // they may have
	looks   atomic.Uint64

	// Guarded by term.mu.
	addrs []string // replaced, never modified
	look  uint64   // the one that found addrs
}

// watchMembers has a goroutine to itself, because the user's ClientAddr may be slow.
func (t *term) watchMembers() {
	ticker := time.NewTicker(membersInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-t.members.changed:
		case <-t.ctx.Done():
			return
		}
		if t.members.looks.Load() > 0 { // or else no client has come yet
			t.refreshMembers()
		}
	}
}

// refreshMembers returns the members' addresses. If they have changed it tells clients at
// once: this node may be the last that they know of.
func (t *term) refreshMembers() []string {
	look := t.members.looks.Add(1)
	_, addrs := t.addresses()
	t.mu.Lock()
	defer t.mu.Unlock()
	if look < t.members.look {
		return t.members.addrs // a later look has overtaken this one
	}
	changed := !slices.Equal(addrs, t.members.addrs)
	t.members.addrs, t.members.look = addrs, look
	if changed {
		for _, c := range t.conns {
			if c.confirms { // in protocol 1, a Pong only ever answers a Ping
				c.pong()
			}
		}
	}
	return addrs
}

// pong sends a Pong, with the members unless the client has them. The caller holds term.mu.
func (c *conn) pong() {
	pong := new(wire.Pong)
	if addrs := c.term.members.addrs; !slices.Equal(c.members, addrs) {
		c.members, pong.Members = addrs, addrs
	}
	c.out.send(pong)
}
