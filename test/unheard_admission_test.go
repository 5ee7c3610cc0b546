package test

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// point leads new connections for n's ID to n, which runs already.
func (b *bubble) point(n *bubbleNode) {
	b.route(func(_ map[string]string, nodes map[string]*bubbleNode) { nodes[n.id] = n })
}

// Members hear of an admission only from the node that got it. Until it has stored that, an earlier disk can get the vote.
func TestSuccessorVotesOnlyWithAllThatAnEarlierIncarnationAckedAfterItsAdmission(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, other, lost := b.roles()
		must(t, lost.Close())
		earlier := newBubbleNode(t, lost.id)
		earlier.disk.writes.set(forever) // it is still catching up
		b.put(earlier)
		time.Sleep(2 * time.Second)
		successor, release := b.addUntil(lost.id, "catching-up")
		defer func() {
			release()
			earlier.disk.writes.set(0)
			successor.disk.writes.set(0)
			_, _ = earlier.Close(), successor.Close()
		}()

		b.point(earlier)
		earlier.disk.writes.set(0)
		b.within(time.Minute, "the earlier one to join", func() bool { return earlier.Ready() == nil })
		must(t, other.Close())
		const acked = 200 // more entries than one request carries
		for range acked {
			_, err := leader.Apply(bounded(t), []byte("acked"))
			must(t, err)
		}

		b.point(successor)
		successor.disk.writes.set(100 * time.Millisecond)
		release()
		b.within(time.Minute, "the successor to get its first entries", func() bool { return len(successor.service.all()) > 0 })
		walls.isolate(leader, successor, other)
		b.start(other)
		time.Sleep(time.Minute) // in which the other two must elect nobody
		walls.heal()
		b.within(time.Minute, "all to be ready", b.allReady)
		if has := len(successor.service.all()); has < acked {
			t.Errorf("%d commands were acked, and the cluster goes on with %d", acked, has)
		}
	})
}

// One member gets every entry of the change. Only new connections to it fail, and only for a minute.
func TestSuccessorWaitsUntilThoseWhoKnowNothingOfItAreNoQuorumWithTheEarlierIncarnation(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, unaware, earlier := b.roles()
		time.Sleep(5 * heartbeatTimeout)
		must(t, earlier.Close())
		walls.bar(unaware, leader, earlier)
		successor := b.add(earlier.id)
		defer func() { _ = successor.Close() }()
		time.Sleep(time.Minute)
		walls.heal()
		b.within(time.Minute, "all to be ready", b.allReady)

		walls.isolate(unaware, leader, successor)
		_, err := leader.Apply(bounded(t), []byte("acked"))
		must(t, err)
		must(t, successor.Close())
		must(t, leader.Close())
		walls.heal()
		b.put(earlier)
		b.within(time.Minute, "it to stop, or to make a leader", func() bool { return isClosed(earlier.Done()) || unaware.rank() > 0 })
		if unaware.rank() > 0 {
			_, err := unaware.Apply(bounded(t), []byte("later"))
			t.Fatalf("it leads by the earlier incarnation's vote; a command gets the error %v, and the list is %q", err, unaware.service.all())
		}
		wantMention(t, earlier.Err(), "has taken the ID")
	})
}

// A program that has come from bare raft may do so, against the advice of Node.Raft.
func TestNewcomerJoinsThoughTheProgramGivesItAVoteWhileItCatchesUp(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		newcomer := newBubbleNode(t, "n4")
		newcomer.disk.writes.set(forever)
		b.put(newcomer)
		time.Sleep(2 * time.Second)
		must(t, leader.Raft().AddVoter("n4", raft.ServerAddress(newcomer.Addr()), 0, 0).Error())
		newcomer.disk.writes.set(0)
		b.within(time.Minute, "all to be ready", b.allReady)
	})
}
