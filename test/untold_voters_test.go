package test

import (
	"testing"
	"time"
)

func TestNewcomerGetsNoVoteByAnEmptyDiskInPlaceOfAVoter(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, untold, lost := b.roles()
		must(t, lost.Close())
		walls.bar(leader, lost) // so its successor is not admitted
		b.add(lost.id)
		newcomer, release := b.addUntil("n4", "catching-up")
		walls.bar(untold, leader)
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
		walls.bar(deposed, newcomer)
		release()
		time.Sleep(time.Second)
		deposed.disk.writes.set(forever)
		deposed.Raft().Barrier(0)
		walls.heal()
		walls.isolate(deposed, first, second)
		walls.isolate(newcomer, first, second)
		time.Sleep(time.Minute)
		wantMention(t, newcomer.Ready(), "catching-up")
	})
}
