package test

import (
	"maps"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// startWith starts a node with Peers of its own.
func (b *bubble) startWith(n *bubbleNode, peers map[string]string) {
	defer b.alsoConfigure(func(c *raftonce.Config) { c.Peers = peers })()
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
