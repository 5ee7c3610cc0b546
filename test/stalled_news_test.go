package test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// wholeDisk is oneDisk, on which terms and votes wait too.
type wholeDisk struct{ oneDisk }

func (s wholeDisk) SetUint64(key []byte, value uint64) error {
	s.writes.wait()
	return s.oneDisk.SetUint64(key, value)
}

func onWholeDisk(fatal *atomic.Pointer[slowStore], walls *walls) func(*raftonce.Config) {
	return func(c *raftonce.Config) {
		c.StableStore = wholeDisk{oneDisk{c.StableStore.(*slowStore), fatal}}
		walls.configure(c)
	}
}

// onTwoDisks puts each node's stable store in stables, apart from its log, which goes on when that hangs.
func onTwoDisks(fatal *atomic.Pointer[slowStore], stables map[string]*slowStore) func(*raftonce.Config) {
	return func(c *raftonce.Config) {
		stables[c.ID] = &slowStore{InmemStore: c.StableStore.(*slowStore).InmemStore}
		c.StableStore = oneDisk{stables[c.ID], fatal}
	}
}

func (b *bubble) join(id string) *bubbleNode {
	n := b.add(id)
	b.within(time.Minute, id+" to join", func() bool { return n.Ready() == nil })
	return n
}

// The second admission finds the first still being written, and nobody repeats it to a member that is in touch.
func TestMemberWhoseStableStoreStalledOverTwoAdmissionsStillRefusesTheEarlierIncarnation(t *testing.T) {
	var fatal atomic.Pointer[slowStore]
	stables := map[string]*slowStore{}
	inBubble(t, onTwoDisks(&fatal, stables), func(t *testing.T, b *bubble) {
		leader, stalled, earlier := b.roles()
		time.Sleep(5 * heartbeatTimeout)
		fatal.Store(stables[stalled.id])
		extra := b.join("n4")
		must(t, earlier.Close())
		successor := b.join(earlier.id)
		must(t, leader.Raft().RemoveServer(raft.ServerID(extra.id), 0, 0).Error())
		must(t, extra.Close())
		time.Sleep(3 * time.Second)
		stables[stalled.id].writes.set(0)
		time.Sleep(5 * time.Minute)
		must(t, stalled.Ready())

		must(t, stalled.Close())
		_, err := leader.Apply(bounded(t), []byte("acked"))
		must(t, err)
		must(t, successor.Close())
		must(t, leader.Close())
		b.start(stalled)
		b.put(earlier)
		b.within(time.Minute, "it to stop, or to make a leader", func() bool { return isClosed(earlier.Done()) || stalled.rank() > 0 })
		if stalled.rank() > 0 {
			_, err := stalled.Apply(bounded(t), []byte("later"))
			t.Fatalf("it leads by the earlier incarnation's vote; a command gets the error %v, and the list is %q", err, stalled.service.all())
		}
		wantMention(t, earlier.Err(), "has taken the ID")
	})
}

// It is told as it starts, before it has spoken any raft.
func TestEarlierIncarnationThatIsSlowToStoreThatItWasReplacedGivesNoVote(t *testing.T) {
	var fatal atomic.Pointer[slowStore]
	walls := newWalls()
	inBubble(t, onWholeDisk(&fatal, walls), func(t *testing.T, b *bubble) {
		leader, unaware, earlier := b.roles()
		extra := b.join("n4") // or all would have to hear of the successor
		time.Sleep(5 * heartbeatTimeout)
		must(t, earlier.Close())
		walls.bar(unaware, leader, earlier, extra)
		successor := b.join(earlier.id)
		must(t, leader.Raft().RemoveServer(raft.ServerID(extra.id), 0, 0).Error())
		must(t, extra.Close())
		time.Sleep(heartbeatTimeout)
		walls.isolate(leader, unaware)
		_, err := leader.Apply(bounded(t), []byte("acked"))
		must(t, err)
		must(t, successor.Close())
		time.Sleep(5 * heartbeatTimeout)

		fatal.Store(earlier.disk)
		b.put(earlier)
		time.Sleep(5 * time.Second)
		earlier.disk.writes.set(0)
		b.within(time.Minute, "it to stop, or to make a leader", func() bool { return isClosed(earlier.Done()) || unaware.rank() > 0 })
		if unaware.rank() > 0 {
			t.Fatalf("%s leads by the earlier incarnation's vote, and its list is %q", unaware.id, unaware.service.all())
		}
		wantMention(t, earlier.Err(), "has taken the ID")
	})
}
