package test

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/tcp"
)

func (b *bubble) toolAt(at *bubbleNode) *admin.Client {
	return &admin.Client{Addrs: []string{b.peers[at.id]}, Dialer: tcp.Dialer{Connect: b.connect}}
}

// Beyond a snapshot, a follower's log adds a voter and removes it again, so its members are the snapshot's.
// The removal never commits. When it is cut off, raft must go back to the members that have that voter.
func TestFollowerKeepsTheMembersBetweenASnapshotAndAChangeThatLeadsBackToIts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		founders := []string{"n1", "n2", "n3", "n4", "n5"}
		hooks, rule, loseTo := map[string]*spliceHooks{}, new(atomic.Pointer[routeRule]), new(atomic.Pointer[string])
		route := func(r routeRule) { rule.Store(&r) }
		var (
			toLate, writes delay
			late           *bubbleNode
			lateIsCut      atomic.Bool
		)
		b := &bubble{t: t, peers: street("bubble", append(founders, "n6")...), nodes: map[string]*bubbleNode{}}
		b.configure = func(c *raftonce.Config) {
			hooks[c.ID] = &spliceHooks{Listener: c.Listener, id: c.ID, rule: rule}
			c.Listener = forgetfulHooks{hooks[c.ID], loseTo, func() { lateIsCut.Store(true) }}
			c.Service, c.LogStore, c.StableStore = slowlyWritten{c.Service, &writes}, nil, nil
			if slices.Contains(founders, c.ID) {
				c.Peers = street("bubble", founders...)
			}
		}
		for id := range b.peers {
			b.nodes[id] = &bubbleNode{id: id, dir: t.TempDir(), disk: &slowStore{InmemStore: raft.NewInmemStore()}}
		}
		defer b.close()
		defer toLate.set(0)
		defer writes.set(0)
		leaderOf := func(ids ...string) *bubbleNode {
			for range 3000 {
				if i := slices.IndexFunc(ids, func(id string) bool { return b.nodes[id].Raft().State() == raft.Leader }); i >= 0 {
					return b.nodes[ids[i]]
				}
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		}
		without := func(ids []string, out ...string) []string {
			return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(out, id) })
		}
		apply := func(n *bubbleNode, cmds ...string) {
			for _, cmd := range cmds {
				_, err := n.Apply(bounded(t), []byte(cmd))
				must(t, err)
			}
		}
		for _, id := range founders {
			b.start(b.nodes[id])
		}
		old := leaderOf(founders...)
		time.Sleep(3 * time.Second)
		late = b.nodes[without(founders, old.id)[0]]
		rest := append(without(founders, old.id, late.id), "n6")
		apply(old, "first")
		time.Sleep(2 * time.Second)

		// One follower lags. The leader begins a snapshot, and a node joins while that is written.
		var removal atomic.Uint64
		toLate.set(forever)
		route(func(from, to string, req *raft.AppendEntriesRequest) bool {
			if to == late.id {
				if req != nil && req.PrevLogEntry > 0 {
					toLate.wait()
				}
				return !lateIsCut.Load()
			}
			return req == nil || removal.Load() == 0 || len(req.Entries) == 0 || req.Entries[len(req.Entries)-1].Index < removal.Load()
		})
		time.Sleep(300 * time.Millisecond)
		apply(old, numbered("cmd", 12)...)
		writes.set(forever)
		taken, snapshot := make(chan error, 1), hooks[old.id].inside.Snapshot
		go func() { taken <- snapshot(8) }() // as with TrailingLogs of 8
		time.Sleep(100 * time.Millisecond)
		b.start(b.nodes["n6"])
		b.within(time.Minute, "six voters", func() bool { return len(votersOf(old.Node)) == 6 && b.nodes["n6"].Ready() == nil })
		time.Sleep(time.Second)

		// That node is removed again. Only the follower stores that, and it dies before it answers.
		removal.Store(old.Raft().LastIndex() + 1)
		old.Raft().RemoveServer("n6", 0, 0)
		time.Sleep(50 * time.Millisecond)
		loseTo.Store(&late.id)
		toLate.set(0)
		b.within(time.Minute, "the lost answer", lateIsCut.Load)
		_ = hooks[late.id].inside.Crash()
		writes.set(0)
		must(t, <-taken)
		b.start(late)
		lateIsCut.Store(false)
		b.within(time.Minute, "the follower to catch up", func() bool { return len(late.service.all()) == 13 })

		// The others elect a leader, whose log replaces the removal.
		split := func(side ...string) {
			route(func(from, to string, _ *raft.AppendEntriesRequest) bool {
				return slices.Contains(side, from) == slices.Contains(side, to)
			})
		}
		split(rest...)
		next := leaderOf(rest...)
		apply(next, "second")
		rule.Store(nil)
		b.within(time.Minute, "all to be ready", func() bool { return b.allReady() && len(late.service.all()) == 14 && len(old.service.all()) == 14 })
		time.Sleep(time.Minute)
		if got, want := votersOf(late.Node), votersOf(next.Node); !maps.Equal(got, want) {
			t.Errorf("%s has caught up and is ready, with %d voters; the leader has %d", late.id, len(got), len(want))
		}

		// One more change, which half of the nodes miss.
		gone := without(rest, next.id, "n6")[0]
		split(late.id, old.id, gone)
		must(t, b.toolAt(next).Remove(bounded(t), gone))
		if rival := leaderOf(late.id, old.id, gone); rival != nil {
			_, err1 := rival.Apply(bounded(t), []byte("left"))
			_, err2 := next.Apply(bounded(t), []byte("right"))
			if errors.Join(err1, err2) == nil {
				t.Errorf("two leaders ack: %s has %q, and %s has %q", rival.id, rival.service.all()[13:], next.id, next.service.all()[13:])
			}
		}
	})
}

// The members change through Raft while a mend's snapshot is written.
func TestMendThatSucceedsHasReplacedTheState(t *testing.T) {
	var writes delay
	inBubble(t, func(c *raftonce.Config) { c.Service = slowlyWritten{c.Service, &writes} }, func(t *testing.T, b *bubble) {
		defer writes.set(0)
		leader, follower, _ := b.roles()
		_, err := leader.Apply(bounded(t), []byte("first"))
		must(t, err)
		writes.set(forever)
		mended := make(chan error, 1)
		go func() { mended <- b.toolAt(leader).Mend(bounded(t), follower.id) }()
		time.Sleep(500 * time.Millisecond)
		must(t, leader.Raft().AddNonvoter("n4", "n4.bubble.test:7000", 0, 0).Error())
		time.Sleep(500 * time.Millisecond)
		writes.set(0)
		if err := <-mended; err == nil && follower.service.restored.Load() == 0 {
			t.Error("the mend has succeeded, and the follower has restored nothing")
		}
	})
}
