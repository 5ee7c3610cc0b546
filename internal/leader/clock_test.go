package leader

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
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
