package test

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

// oneDisk is a stable store on the same disk as the log. If it is the fatal one, that hangs as it stores an admission.
type oneDisk struct {
	*slowStore
	fatal *atomic.Pointer[slowStore]
}

func (s oneDisk) Set(key, value []byte) error {
	if bytes.Contains(value, []byte(`"successors"`)) && s.fatal.CompareAndSwap(s.slowStore, nil) {
		s.writes.set(forever)
	}
	s.writes.wait()
	return s.slowStore.Set(key, value)
}

func onOneDisk(fatal *atomic.Pointer[slowStore]) func(*raftonce.Config) {
	return func(c *raftonce.Config) { c.StableStore = oneDisk{c.StableStore.(*slowStore), fatal} }
}

// Each handshake with the newcomer is news, which must be stored before it goes on.
func TestNodeWhoseDiskHangsHoldsNoMoreAndMoreHandshakesOfANewcomer(t *testing.T) {
	var fatal atomic.Pointer[slowStore]
	inBubble(t, onOneDisk(&fatal), func(t *testing.T, b *bubble) {
		_, hung, wiped := b.roles()
		time.Sleep(5 * heartbeatTimeout)
		must(t, wiped.Close())
		fatal.Store(hung.disk)
		newcomer := b.add(wiped.id)
		time.Sleep(30 * time.Second)
		open := hung.open.Load()
		time.Sleep(5 * time.Minute)
		if gained := hung.open.Load() - open; gained > 10 || fatal.Load() != nil {
			t.Errorf("in five minutes it has gained %d connections, and Ready says %v", gained, hung.Ready())
		}
		if newcomer.Ready() == nil {
			t.Error("the newcomer has joined, and only one of the other two has stored its admission")
		}
		hung.disk.writes.set(0)
		b.within(time.Minute, "all to be ready", b.allReady)
	})
}

// The answers by which it chooses a successor have that news too.
func TestLeaderWhoseDiskHangsAsItHearsOfANewcomerGivesWay(t *testing.T) {
	var fatal atomic.Pointer[slowStore]
	inBubble(t, onOneDisk(&fatal), func(t *testing.T, b *bubble) {
		hung, first, second := b.roles()
		time.Sleep(5 * heartbeatTimeout)
		fatal.Store(hung.disk)
		b.add("n4")
		b.within(time.Minute, "its disk to hang", func() bool { return fatal.Load() == nil })
		must(t, first.Close()) // as it starts, it asks the newcomer
		b.start(first)
		b.within(15*heartbeatTimeout, "another to take over", func() bool {
			return first.Status().Leader != hung.id && first.Ready() == nil && second.Ready() == nil
		})
	})
}
