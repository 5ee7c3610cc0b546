package leader

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// membersInterval is how soon a leader sees a change of address that nothing has told
// it of, as when an attached node's ClientAddr gives another answer.
const membersInterval = time.Second

// clients is the connections of a leadership, and the members' addresses that it gives
// them. It is safe for concurrent use.
type clients struct {
	cluster        Cluster
	membersChanged queue.Bell // they may have
	looks          atomic.Uint64

	mu      sync.Mutex
	byEpoch map[uint64]*conn
	members []string // replaced, never modified
	look    uint64   // the one that found members
}

func newClients(cluster Cluster) *clients {
	return &clients{cluster: cluster, membersChanged: queue.NewBell(), byEpoch: map[uint64]*conn{}}
}

// adopt makes c the connection of its session, in place of any other.
func (all *clients) adopt(c *conn) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if old := all.byEpoch[c.session.Epoch]; old != nil {
		old.hangUp()
	}
	all.byEpoch[c.session.Epoch] = c
}

func (all *clients) forget(c *conn) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byEpoch[c.session.Epoch] == c {
		delete(all.byEpoch, c.session.Epoch)
	}
}

// announce tells those whom an entry concerns, beyond the senders of its records.
func (all *clients) announce(result *replica.Result) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, epoch := range result.Mail {
		if c := all.byEpoch[epoch]; c != nil {
			c.feed.noteMail()
		}
	}
	for _, ending := range result.Ended {
		if c := all.byEpoch[ending.Epoch]; c != nil {
			c.out.finish(&wire.Ended{Reason: ending.Reason})
		}
	}
}

// watchMembers has a goroutine to itself, because the user's ClientAddr may be slow.
func (all *clients) watchMembers(ctx context.Context) {
	ticker := time.NewTicker(membersInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-all.membersChanged:
		case <-ctx.Done():
			return
		}
		if all.looks.Load() > 0 { // or else no client has come yet
			all.refreshMembers()
		}
	}
}

// refreshMembers returns the members' addresses. If they have changed it tells clients at
// once: this node may be the last that they know of.
func (all *clients) refreshMembers() []string {
	look := all.looks.Add(1)
	_, members := addresses(all.cluster)
	all.mu.Lock()
	defer all.mu.Unlock()
	if look < all.look {
		return all.members // a later look has overtaken this one
	}
	changed := !slices.Equal(members, all.members)
	all.members, all.look = members, look
	if changed {
		for _, c := range all.byEpoch {
			if c.confirms { // in protocol 1, a Pong only ever answers a Ping
				all.sendPong(c)
			}
		}
	}
	return members
}

func (all *clients) answerPing(c *conn) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.sendPong(c)
}

// sendPong adds the members, unless the client has them. It needs all.mu.
func (all *clients) sendPong(c *conn) {
	pong := new(wire.Pong)
	if !slices.Equal(c.toldMembers, all.members) {
		c.toldMembers, pong.Members = all.members, all.members
	}
	c.out.send(pong)
}
