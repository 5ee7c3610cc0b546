package test

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// checkpoint holds a newcomer as it stores that it has come to a stage.
type checkpoint struct {
	stage   string
	hold    delay
	reached atomic.Bool
}

type checkedDisk struct {
	raft.StableStore
	at *checkpoint
}

func (s checkedDisk) Set(key, value []byte) error {
	if bytes.Contains(value, []byte(`"`+s.at.stage+`"`)) {
		s.at.reached.Store(true)
		s.at.hold.wait()
	}
	return s.StableStore.Set(key, value)
}

// addUntil is add, but the node waits on the brink of a stage until it is released.
func (b *bubble) addUntil(id, stage string) (n *bubbleNode, release func()) {
	at, configure := &checkpoint{stage: stage}, b.configure
	at.hold.set(forever)
	b.configure = func(c *raftonce.Config) {
		if c.StableStore = (checkedDisk{c.StableStore, at}); configure != nil {
			configure(c)
		}
	}
	n = b.add(id)
	b.configure = configure
	b.within(time.Minute, id+" to be "+stage, at.reached.Load)
	return n, func() { at.hold.set(0) }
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

func TestNewcomerJoinsThoughTheNextLeaderLacksEntriesThatItWaitedFor(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		newcomer, release := b.addUntil("n4", "catching-up")
		walls.bar(leader, newcomer)
		release()
		time.Sleep(time.Second)
		followers := []*bubbleNode{first, second, newcomer}
		for _, n := range followers {
			n.disk.writes.set(forever)
		}
		for range 20 { // they get only the first
			leader.Raft().Barrier(0)
			time.Sleep(10 * time.Millisecond)
		}
		walls.heal()
		b.within(time.Second, "it to ask the leader", func() bool { return strings.Contains(fmt.Sprint(newcomer.Ready()), "it has entry") })
		must(t, leader.Close())
		for _, n := range followers {
			n.disk.writes.set(0)
		}
		b.within(time.Minute, "it to join", func() bool { return newcomer.Ready() == nil })
	})
}

func TestNewcomerLeadsIfTheProgramMakesItTheOnlyVoterWhileItCatchesUp(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		newcomer, release := b.addUntil("n4", "catching-up")
		walls.bar(leader, newcomer)
		release()
		must(t, leader.Raft().AddVoter("n4", raft.ServerAddress(newcomer.Addr()), 0, 0).Error())
		for _, n := range []*bubbleNode{first, second, leader} {
			must(t, leader.Raft().RemoveServer(raft.ServerID(n.id), 0, 0).Error())
		}
		b.within(time.Minute, "it to lead", func() bool { return newcomer.rank() > 0 && newcomer.Ready() == nil })
	})
}

// The leader hears of the successor only as it tells the voters who is to vote.
func TestEarlierIncarnationIsNotPromotedIfAVoterKnowsOfItsSuccessor(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		time.Sleep(5 * heartbeatTimeout)
		earlier, releaseEarlier := b.addUntil("n4", "caught-up")
		defer releaseEarlier()
		successor, releaseSuccessor := b.addUntil("n4", "catching-up")
		b.point(earlier)
		walls.bar(leader, successor)
		releaseSuccessor()
		time.Sleep(2 * time.Second)
		must(t, successor.Close())

		walls.heal()
		releaseEarlier()
		b.within(time.Minute, "the earlier one to stop", func() bool { return isClosed(earlier.Done()) })
		if voters := votersOf(leader.Node); len(voters) != 3 {
			t.Errorf("the voters are %v", voters)
		}
	})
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

// The newcomer has every entry, and both others have stored its admission. Only its own vote can commit the last entry.
func TestNewcomerTakesThePlaceOfAVoterWhoseLogHangsWhileItCatchesUp(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, hung, lost := b.roles()
		must(t, lost.Close())
		_, release := b.addUntil(lost.id, "catching-up")
		hung.disk.writes.set(forever)
		acked := make(chan struct{})
		go func() {
			if _, err := leader.Apply(t.Context(), []byte("x")); err == nil {
				close(acked)
			}
		}()
		time.Sleep(100 * time.Millisecond)
		release()
		b.within(5*time.Minute, "the ack", func() bool { return isClosed(acked) })
	})
}

func TestNewcomerJoinsThoughAVoterThatIsCutOffFromTheOthersHasALaterTerm(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, far, cutOff := b.roles()
		walls.isolate(cutOff, leader, far)
		must(t, cutOff.Close())
		must(t, cutOff.disk.SetUint64([]byte("CurrentTerm"), leader.Raft().CurrentTerm()+1)) // as if it had stood just then
		b.start(cutOff)
		far.silence.set(50 * time.Millisecond) // so it answers last
		applyMany(t, leader, 1, 1)
		b.join("n4")
	})
}

func TestNewcomerThatIsRemovedWhileItCatchesUpSaysSo(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		newcomer, release := b.addUntil("n4", "catching-up")
		walls.bar(leader, newcomer)
		release()
		time.Sleep(2 * time.Second)
		must(t, leader.Raft().RemoveServer("n4", 0, 0).Error())
		time.Sleep(time.Second)
		applyMany(t, leader, 1, 1)
		walls.heal()
		time.Sleep(time.Minute)
		wantMention(t, newcomer.Ready(), "add it, or start it with an empty directory")

		must(t, leader.Raft().AddNonvoter("n4", raft.ServerAddress(newcomer.Addr()), 0, 0).Error())
		b.within(time.Minute, "all to be ready", b.allReady)
	})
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
