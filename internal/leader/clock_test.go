package leader

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// Sleep only moves the bubble's clock in these tests.

func TestStepsFollowTimeButNotAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ttl = 8 * time.Second
		c := newClock(ttl, time.Hour, time.Now)
		time.Sleep(30 * time.Millisecond)
		if wall, step := c.stamp(false); step != 30*time.Millisecond || wall != time.Now().UnixNano() {
			t.Errorf("after 30ms, the step is %v and the wall time %d", step, wall)
		}
		time.Sleep(10 * ttl)
		if _, step := c.stamp(false); step > ttl/8 {
			t.Errorf("a stall took %v of a TTL of %v", step, ttl)
		}
	})
}

// Were the first tick an interval away, a run of short leaderships would have none.
func TestALeadershipTicksAtOnceIfASessionCanExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(time.Minute, time.Hour, time.Now)
		if wait := c.untilTick(replica.Progress{Sessions: 1}); wait > 0 {
			t.Errorf("the first tick is %v away", wait)
		}
		if wait := c.untilTick(replica.Progress{}); wait <= time.Minute {
			t.Errorf("with no session, a tick is due in %v", wait)
		}
	})
}

func TestIdleLeaderWithOnlyKeysWritesAnEntryAMinuteAndKeepsEachKeyLongEnough(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, n *node) {
		pass := func(d time.Duration) (entries uint64) {
			before := n.index
			for range d / time.Second {
				time.Sleep(time.Second)
				n.commitAll()
			}
			return n.index - before
		}
		// The second key comes in the middle of a rest, none of which may count against it.
		for _, key := range []string{"first", "second"} {
			n.Propose(wire.Command{Key: []byte(key)}, 0)
			n.commitAll()
			if entries := pass(10*time.Minute + 50*time.Second); entries > 12 {
				t.Errorf("it has written %d entries in 11 minutes", entries)
			}
		}
		pass(settings.KeyRetention - 10*time.Minute - 51*time.Second)
		if keys := n.cfg.Machine.Progress().Keys; keys != 1 {
			t.Errorf("a second before the second key is due, there are %d", keys)
		}
		pass(longestRest + 2*time.Second)
		if keys, entries := n.cfg.Machine.Progress().Keys, pass(10*time.Minute); keys != 0 || entries != 0 {
			t.Errorf("a rest after that, there are %d keys, and %d more entries follow", keys, entries)
		}
	})
}
