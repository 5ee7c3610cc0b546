package test

import (
	"testing"
	"time"
)

func TestNewcomerDoesNotCountAnEmptyDiskAsAVoterThatItHasTold(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, untold, lost := b.roles()
		must(t, lost.Close())
		walls.bar(leader, lost) // so its successor is not admitted
		b.add(lost.id)
		newcomer, release := b.addUntil("n4", "catching-up")
		walls.bar(untold, newcomer)
		release()
		time.Sleep(10 * time.Second)
		wantMention(t, newcomer.Ready(), "most of the voters")
	})
}

// A leader whose disk hangs does not find out at once that the others have gone on without it.
func TestNewcomerDoesNotGoByTheLogOfALeaderThatWasDeposed(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		deposed, first, second := b.roles()
		newcomer, release := b.addUntil("n4", "catching-up")
		walls.bar(first, newcomer)
		walls.bar(second, newcomer)
		release()
		time.Sleep(time.Second)
		deposed.disk.writes.set(forever)
		deposed.Raft().Barrier(0)
		walls.isolate(deposed, first, second)
		walls.bar(newcomer, first, second)
		b.within(time.Minute, "another to lead", func() bool { return first.rank()+second.rank() > 0 })
		follower := first
		if first.rank() > 0 {
			follower = second
		}
		walls.mu.Lock()
		delete(walls.cut, [2]string{newcomer.id, follower.Addr()})
		walls.mu.Unlock()
		time.Sleep(2 * time.Second)
		wantMention(t, newcomer.Ready(), "catching-up")
	})
}
