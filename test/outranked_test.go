package test

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// wantClientsToLeave is for a leader that hangs with a client's command, and that the others replace.
func wantClientsToLeave(t *testing.T, b *bubble, old *bubbleNode, pending *raftonce.Pending) {
	t.Helper()
	time.Sleep(10 * heartbeatTimeout)
	successor, _, _ := b.roles()
	if successor == old {
		t.Fatal("the others have elected nobody")
	}
	_, err := successor.Apply(bounded(t), []byte("y"))
	must(t, err)
	if !isClosed(pending.Done()) {
		t.Errorf("%s leads and commits, but the client still waits at %s, which says that %q leads", successor.id, old.id, old.Status().Leader)
	}
}

// The successor cannot call it, but answers its requests with the later term. From then on the guard sends no heartbeat.
func TestLeaderThatHangsLetsItsClientsGoWhenAnAppendIsAnsweredWithALaterTerm(t *testing.T) {
	walls := newWalls()
	inBubble(t, func(c *raftonce.Config) {
		walls.configure(c)
		// So that an append nearly always comes before the next heartbeat. By default it does so half the time.
		c.TuneRaft = func(c *raft.Config) { c.CommitTimeout = time.Millisecond }
	}, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		old, first, second := b.roles()
		submit(t, client, "w", "1")
		walls.build(first, old)
		walls.build(second, old)
		old.disk.writes.set(forever)
		wantClientsToLeave(t, b, old, accept(t, client, "x"))
	})
}

// Raft's main loop waits for the disk, and so never finds that its lease has run out. The node still answers pings.
func TestLeaderThatHangsAndIsCutOffFromTheOthersLetsItsClientsGo(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		old, first, second := b.roles()
		submit(t, client, "w", "1")
		old.disk.writes.set(forever)
		pending := accept(t, client, "x")
		time.Sleep(heartbeatTimeout / 2)
		walls.isolate(old, first, second)
		wantClientsToLeave(t, b, old, pending)
	})
}

// Raft steps down for an answer's term without taking that term, and the next election may be of an earlier one.
func TestNodeIsReadyAgainAfterAVoterFromAFarLaterTermHasAnsweredAndGone(t *testing.T) {
	walls := newWalls()
	inBubble(t, func(c *raftonce.Config) {
		walls.configure(c)
		c.TuneRaft = func(c *raft.Config) { c.CommitTimeout = heartbeatTimeout } // so that a heartbeat hears of it first
	}, func(t *testing.T, b *bubble) {
		old, other, ahead := b.roles()
		must(t, ahead.Close())
		walls.build(ahead, old)
		walls.build(ahead, other)
		must(t, ahead.disk.SetUint64([]byte("CurrentTerm"), old.Status().Term+100))
		b.start(ahead)
		b.within(time.Minute, "the leader to hear of the term", func() bool { return old.Status().Leader != old.id })
		must(t, ahead.Close())
		b.within(20*heartbeatTimeout, "two to be ready", func() bool { return old.Ready() == nil && other.Ready() == nil })
	})
}

// Its lease is over, whatever it finds when its disk answers at last.
func TestLeaderThatHangsAndIsCutOffForAWhileServesAgainWithTheOneThatIsLeft(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		client := b.dial()
		defer func() { _ = client.Close() }()
		old, left, gone := b.roles()
		old.disk.writes.set(forever)
		pending := accept(t, client, "x")
		time.Sleep(heartbeatTimeout / 2)
		must(t, errors.Join(left.Close(), gone.Close()))
		b.within(10*heartbeatTimeout, "it to give up the lead", func() bool { return old.Status().Leader == "" })
		b.start(left)
		time.Sleep(10 * heartbeatTimeout)
		old.disk.writes.set(0)
		b.within(10*heartbeatTimeout, "the ack", func() bool { return isClosed(pending.Done()) })
		wantReply(t, pending, "1")
	})
}
