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
	at := &checkpoint{stage: stage}
	at.hold.set(forever)
	defer b.alsoConfigure(func(c *raftonce.Config) { c.StableStore = checkedDisk{c.StableStore, at} })()
	n = b.add(id)
	b.within(time.Minute, id+" to be "+stage, at.reached.Load)
	return n, func() { at.hold.set(0) }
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
