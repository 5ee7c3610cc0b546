package test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/wire"
)

// reattach gives m a node with another ClientAddr.
func reattach(t *testing.T, c *ownCluster, m *ownMember, clientAddr func(raft.ServerID) string) {
	must(t, m.node.Close())
	var err error
	m.node, err = raftonce.Attach(m.raft, m.wrapped, raftonce.AttachConfig{Listener: c.listen(m.id + ":1"), ClientAddr: clientAddr, Logger: quiet})
	must(t, err)
	awaitReady(t, m.node)
}

func TestClientAddrThatHangsHoldsUpNoApply(t *testing.T) {
	t.Parallel()
	c := new(ownCluster)
	leader := c.enabled(t, 1)
	var lookup sync.Mutex
	lookup.Lock()
	defer lookup.Unlock()
	reattach(t, c, leader, func(raft.ServerID) string {
		lookup.Lock()
		defer lookup.Unlock()
		return ""
	})
	applyKeyed(t, leader.node, "x", "k")
}

func TestWelcomeHasWhatClientAddrSaysNow(t *testing.T) {
	t.Parallel()
	c := new(ownCluster)
	leader := c.enabled(t, 1)
	var known atomic.Bool
	reattach(t, c, leader, func(id raft.ServerID) string { return map[bool]string{true: string(id) + ":1"}[known.Load()] })
	for want := range 2 {
		_, verdict := rawGreet(t, leader.node.Addr(), &wire.Open{ID: uuid.New()})
		if members := as[*wire.Welcome](t, verdict).Members; len(members) != want {
			t.Errorf("the Welcome lists %q; want %d", members, want)
		}
		known.Store(true)
	}
}
