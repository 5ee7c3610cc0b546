package test

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// takeName starts an empty node under the ID and the name of one that still runs. New connections lead
// to the empty one, and those that are open stay with the other.
func (b *bubble) takeName(earlier *bubbleNode) (successor *bubbleNode) {
	time.Sleep(25 * heartbeatTimeout) // for the lines of the first election to be swept
	return b.add(earlier.id)
}

// wantKeptByTheOthers has the leader ack a command while one member is down, and then stops the
// leader instead. The two that are left are a quorum, so one of them must have the command.
func (b *bubble) wantKeptByTheOthers(leader, down, earlier, successor *bubbleNode) {
	b.t.Helper()
	must(b.t, down.Close())
	_, err := leader.Apply(bounded(b.t), []byte("acked"))
	must(b.t, err)
	must(b.t, leader.Close())
	must(b.t, earlier.Close())
	b.start(down)
	b.within(time.Minute, "the others to be ready", func() bool { return down.Ready() == nil && successor.Ready() == nil })
	next := slices.MaxFunc([]*bubbleNode{down, successor}, func(x, y *bubbleNode) int { return x.rank() - y.rank() })
	_, err = next.Apply(bounded(b.t), []byte("later"))
	must(b.t, err)
	if items := next.service.all(); !slices.Contains(items, "acked") {
		b.t.Errorf("a command that was acked is lost: %s has %q", next.id, items)
	}
}

func TestSuccessorJoinsWhileTheLeaderHasALineToTheEarlierIncarnation(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, _, earlier := b.roles()
		defer func() { _ = earlier.Close() }()
		successor := b.takeName(earlier)
		time.Sleep(time.Minute)
		_, err := leader.Apply(bounded(t), []byte("x"))
		must(t, err)
		time.Sleep(time.Second)
		if err := successor.Ready(); err != nil || len(earlier.service.all()) > 0 {
			t.Errorf("the successor says %v; the earlier incarnation says %v, and has %q", err, earlier.Ready(), earlier.service.all())
		}
		if !isClosed(earlier.Done()) {
			t.Error("the earlier incarnation still runs")
		}
	})
}

func TestLeaderThatComesBackCountsNoAckOnALineToTheEarlierIncarnation(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, other, earlier := b.roles()
		defer func() { _ = earlier.Close() }()
		successor := b.takeName(earlier)
		time.Sleep(5 * time.Second)
		pass := func(from, to *bubbleNode) {
			must(t, from.Raft().LeadershipTransferToServer(raft.ServerID(to.id), raft.ServerAddress(to.Addr())).Error())
			b.within(time.Minute, to.id+" to lead", func() bool { return to.rank() > 0 && to.Ready() == nil })
		}
		pass(leader, other)
		b.within(time.Minute, "the successor to join", func() bool { return successor.Ready() == nil })
		pass(other, leader)
		b.wantKeptByTheOthers(leader, other, earlier, successor)
	})
}

// When two calls overlap, the second gets a new line. From then on some go to each incarnation.
func TestLeaderWithLinesToBothIncarnationsCountsNoAckOfTheEarlier(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, other, earlier := b.roles()
		defer func() { _ = earlier.Close() }()
		successor := b.takeName(earlier)
		earlier.silence.set(50 * time.Millisecond)
		b.within(time.Minute, "the successor to join", func() bool { return successor.Ready() == nil })
		successor.silence.set(50 * time.Millisecond)
		must(t, other.Close())
		for i := range 100 {
			_, err := leader.Apply(bounded(t), []byte("acked"))
			must(t, err)
			if has, committed := successor.Raft().LastIndex(), leader.Raft().CommitIndex(); has < committed {
				t.Fatalf("command %d is acked, and of the voters only the leader has entry %d; the successor has %d, and the earlier incarnation %d",
					i, committed, has, earlier.Raft().LastIndex())
			}
		}
	})
}
