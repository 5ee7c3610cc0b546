package test

import (
	"sync/atomic"
	"testing"
	"time"
)

func TestMemberThatCannotStoreAnAdmissionStillTellsTheEarlierIncarnation(t *testing.T) {
	var fatal atomic.Pointer[slowStore]
	stables := map[string]*slowStore{}
	inBubble(t, onTwoDisks(&fatal, stables), func(t *testing.T, b *bubble) {
		leader, stalled, earlier := b.roles()
		extra := b.join("n4") // or all would have to store the admission
		time.Sleep(5 * heartbeatTimeout)
		defer stables[stalled.id].writes.set(0)
		fatal.Store(stables[stalled.id])
		must(t, earlier.Close())
		successor := b.join(earlier.id)
		must(t, successor.Close())
		must(t, leader.Close())
		must(t, extra.Close())
		b.put(earlier)
		time.Sleep(time.Minute)
		if !isClosed(earlier.Done()) {
			t.Errorf("after a minute it still runs, and says %v", earlier.Ready())
		}
	})
}

func TestEarlierIncarnationThatNeverCaughtUpStops(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		b.roles()
		earlier := newBubbleNode(t, "n4")
		earlier.disk.writes.set(3 * time.Second)
		b.put(earlier)
		time.Sleep(2 * time.Second)
		must(t, earlier.Close())
		earlier.disk.writes.set(0)
		must(t, b.join("n4").Close())
		b.put(earlier)
		time.Sleep(time.Minute)
		if !isClosed(earlier.Done()) {
			t.Errorf("after a minute it still runs, and says %v", earlier.Ready())
		}
	})
}
