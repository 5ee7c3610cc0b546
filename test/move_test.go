//go:build !race

// When a follower's address changes, raft's leader rewrites a struct whose ID it
// reads with no lock (updateLastAppended). The ID stays the same, so no harm
// comes of it, but the race detector would fail these tests.

package test

import (
	"maps"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
)

func awaitRecorded(t *testing.T, nodes map[string]*resident, peers map[string]string) {
	t.Helper()
	for id, r := range nodes {
		harness.WaitFor(t, id+" to have the addresses in its log", func() bool { return maps.Equal(votersOf(r.Node), peers) })
	}
}

func TestOneNodeMovesAndOnlyItsOwnConfigSaysSo(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("old", "n1", "n2", "n3")
	nodes := w.startAll("", peers)
	client := w.dial(peers["n1"])
	nodes["n3"].stop()
	submit(t, client, "x", "1")

	moved := maps.Clone(peers)
	maps.Copy(moved, street("new", "n3"))
	nodes["n3"] = w.start("n3", "n3", moved)
	awaitRecorded(t, nodes, moved)
	nodes["n1"].stop() // the quorum now needs n3
	submit(t, client, "y", "2")
	awaitItems(t, nodes["n3"].list, "x", "y")
}

func TestAllNodesMoveAtOnce(t *testing.T) {
	t.Parallel()
	old := street("old", "n1", "n2", "n3")
	for name, moved := range map[string]map[string]string{
		"to new addresses":          street("new", "n1", "n2", "n3"),
		"to each other's addresses": {"n1": old["n2"], "n2": old["n3"], "n3": old["n1"]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTown(t)
			nodes := w.startAll("", old)
			client := w.dial(old["n1"])
			submit(t, client, "x", "1")
			must(t, client.Close())
			for _, r := range nodes {
				r.stop()
			}

			nodes = w.startAll("", moved)
			submit(t, w.dial(moved["n1"]), "y", "2")
			awaitRecorded(t, nodes, moved)
			for _, r := range nodes {
				awaitItems(t, r.list, "x", "y")
			}
		})
	}
}

func TestIdleClientFollowsMembersThatMoveOneByOne(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("old", "n1", "n2", "n3")
	nodes := w.startAll("", peers)
	client := w.dial(peers["n1"])
	submit(t, client, "x", "1")

	leader := nodes["n1"].Status().Leader
	for id := range nodes {
		if id != leader {
			nodes[id].stop()
			peers = maps.Clone(peers)
			maps.Copy(peers, street("new", id))
			nodes[id] = w.start(id, id, peers)
			awaitRecorded(t, nodes, peers)
		}
	}
	// The client loses the last address of its Welcome, with no Redirect to help it.
	w.refuse("client", peers[leader])
	nodes[leader].stop()
	submit(t, client, "y", "2")
}

// move gives a node that is closed a new address.
func (b *bubble) move(n *bubbleNode, addr string) {
	b.route(func(peers map[string]string, _ map[string]*bubbleNode) { peers[n.id] = addr })
}

// missMove replaces lost by a newcomer that meets mover at its old address, and is out of its reach only as it moves.
// The newcomer's log still hangs.
func (b *bubble) missMove(walls *walls, leader, mover, lost *bubbleNode) *bubbleNode {
	b.t.Helper()
	must(b.t, lost.Close())
	newcomer, release := b.addUntil(lost.id, "catching-up")
	newcomer.disk.writes.set(forever) // a long catch-up
	release()
	time.Sleep(5 * time.Second)

	must(b.t, mover.Close())
	b.move(mover, street("moved", mover.id)[mover.id])
	walls.bar(newcomer, mover)
	b.start(mover)
	b.within(time.Minute, "the move to be recorded", func() bool { return votersOf(leader.Node)[mover.id] == mover.Addr() })
	time.Sleep(5 * time.Second)
	walls.heal()
	return newcomer
}

func TestNewcomerJoinsThoughItMissedTheMoveOfAVoter(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, mover, lost := b.roles()
		newcomer := b.missMove(walls, leader, mover, lost)

		newcomer.disk.writes.set(0)
		applyMany(t, leader, 1, 1)
		b.within(5*time.Minute, "all to be ready", b.allReady)
	})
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

// releaseToRestore cuts the leader's log, and returns while the newcomer restores its snapshot, which takes 5 s.
func (b *bubble) releaseToRestore(leader, newcomer *bubbleNode, release func()) {
	b.t.Helper()
	applyMany(b.t, leader, 3, 1)
	config := leader.Raft().ReloadableConfig()
	config.TrailingLogs = 1
	must(b.t, leader.Raft().ReloadConfig(config))
	must(b.t, leader.Raft().Snapshot().Error())
	newcomer.service.restores.set(5 * time.Second)
	release()
	b.within(time.Minute, "it to restore", func() bool { return newcomer.service.restored.Load() > 0 })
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

// Its snapshot has its admission, and only addresses at which nobody is any more.
func TestNewcomerThatWasStoppedAsItRestoredJoinsAfterAllHaveMoved(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		newcomer, release := b.addUntil("n4", "catching-up")
		b.releaseToRestore(leader, newcomer, release)
		for _, n := range []*bubbleNode{newcomer, first, second, leader} {
			must(t, n.Close())
		}

		for id, n := range b.nodes {
			b.move(n, street("moved", id)[id])
		}
		for _, n := range []*bubbleNode{first, second, leader} {
			b.start(n)
		}
		time.Sleep(30 * time.Second)
		b.start(newcomer)
		b.within(5*time.Minute, "all to be ready", b.allReady)
	})
}
