package test

import (
	"maps"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// route changes where addresses lead, and the Peers of the nodes that start from now on.
func (b *bubble) route(change func(peers map[string]string, nodes map[string]*bubbleNode)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.peers, b.nodes = maps.Clone(b.peers), maps.Clone(b.nodes)
	change(b.peers, b.nodes)
}

// move gives a node that is closed a new address.
func (b *bubble) move(n *bubbleNode, addr string) {
	b.route(func(peers map[string]string, _ map[string]*bubbleNode) { peers[n.id] = addr })
}

// startWith starts a node with Peers of its own.
func (b *bubble) startWith(n *bubbleNode, peers map[string]string) {
	configure := b.configure
	defer func() { b.configure = configure }()
	b.configure = func(c *raftonce.Config) {
		if c.Peers = peers; configure != nil {
			configure(c)
		}
	}
	b.start(n)
}

// Raft lets no two members share an address, so this move is not in the configuration.
func TestNewcomerJoinsThoughAVoterHasTheAddressOfOneThatIsDown(t *testing.T) {
	t.Parallel()
	for _, story := range []string{"sound network", "short outage", "Peers name only the leader"} {
		t.Run(story, func(t *testing.T) {
			walls := newWalls()
			inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
				leader, mover, down := b.roles()
				must(t, down.Close())
				must(t, mover.Close())
				newcomer := newBubbleNode(t, "n4")
				b.route(func(peers map[string]string, _ map[string]*bubbleNode) {
					peers[mover.id] = peers[down.id]
					delete(peers, down.id)
				})
				b.start(mover)
				time.Sleep(10 * time.Second)
				if mover.rank() > 0 {
					must(t, mover.Raft().LeadershipTransferToServer(serverOf(leader)).Error())
					time.Sleep(5 * time.Second)
				}
				applyMany(t, leader, 1, 1)

				b.route(func(peers map[string]string, nodes map[string]*bubbleNode) {
					peers["n4"], nodes["n4"] = street("bubble", "n4")["n4"], newcomer
				})
				peers := maps.Clone(b.peers)
				if story == "Peers name only the leader" {
					delete(peers, mover.id)
				}
				newcomer.disk.writes.set(forever) // a long catch-up
				b.startWith(newcomer, peers)
				time.Sleep(5 * time.Second)
				if story == "short outage" {
					walls.bar(mover, newcomer)
				}
				newcomer.disk.writes.set(0)
				time.Sleep(2 * time.Second)
				walls.heal()
				applyMany(t, leader, 1, 1)
				b.within(2*time.Minute, "it to join", func() bool { return newcomer.Ready() == nil })
			})
		})
	}
}

func TestNewcomerJoinsThoughANamesakeOfAnotherClusterHasAVotersOldAddress(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, mover, lost := b.roles()
		old := mover.Addr()
		newcomer := b.missMove(walls, leader, mover, lost)

		namesake := newBubbleNode(t, mover.id)
		b.route(func(peers map[string]string, nodes map[string]*bubbleNode) {
			peers["namesake"], nodes["namesake"] = old, namesake
		})
		b.startWith(namesake, map[string]string{namesake.id: old})
		b.within(time.Minute, "the other cluster", func() bool { return namesake.Ready() == nil })

		newcomer.disk.writes.set(0)
		applyMany(t, leader, 1, 1)
		b.within(2*time.Minute, "it to join", func() bool { return newcomer.Ready() == nil })
	})
}

// Each changes only its own entry in Peers. Both other voters are where they were, and know where the leader is.
func TestNewcomerThatHasMovedFindsALeaderThatHasMovedToo(t *testing.T) {
	t.Parallel()
	for _, story := range []string{"stopped as it restored", "stopped with no entry"} {
		t.Run(story, func(t *testing.T) {
			inBubble(t, nil, func(t *testing.T, b *bubble) {
				leader, mover, _ := b.roles()
				newcomer, release := b.addUntil("n4", "catching-up")
				peers := maps.Clone(b.peers)
				if story == "stopped as it restored" {
					b.releaseToRestore(leader, newcomer, release)
				} else {
					newcomer.silence.set(time.Second)
					release()
					time.Sleep(100 * time.Millisecond)
				}
				must(t, newcomer.Close())
				newcomer.silence.set(0)

				must(t, mover.Close())
				b.move(mover, street("moved", mover.id)[mover.id])
				b.start(mover)
				time.Sleep(10 * time.Second)
				must(t, leader.Raft().LeadershipTransferToServer(serverOf(mover)).Error())
				time.Sleep(5 * time.Second)
				applyMany(t, mover, 1, 1)

				peers["n4"] = street("moved", "n4")["n4"]
				b.move(newcomer, peers["n4"])
				b.startWith(newcomer, peers)
				b.within(2*time.Minute, "it to join", func() bool { return newcomer.Ready() == nil })
			})
		})
	}
}

func TestNewcomerThatMissedItsRemovalSaysSo(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		newcomer, release := b.addUntil("n4", "catching-up")
		walls.bar(leader, newcomer)
		release()
		time.Sleep(2 * time.Second)
		walls.isolate(newcomer, leader)
		must(t, leader.Raft().RemoveServer("n4", 0, 0).Error())
		time.Sleep(5 * time.Second)
		walls.heal()
		time.Sleep(time.Minute)
		wantMention(t, newcomer.Ready(), "add it, or start it with an empty directory")
	})
}

func serverOf(n *bubbleNode) (raft.ServerID, raft.ServerAddress) {
	return raft.ServerID(n.id), raft.ServerAddress(n.Addr())
}
