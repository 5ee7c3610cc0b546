package transport_test

import (
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
)

func TestANewNodeGetsNoEntryOfADeposedLeaderThatLeadsAgain(t *testing.T) {
	t.Run("its tail ends with the snapshot", func(t *testing.T) { leadAgain(t, 2) })
	t.Run("its tail goes beyond the snapshot", func(t *testing.T) { leadAgain(t, 5) })
}

func leadAgain(t *testing.T, tail uint64) {
	c := startCluster(t, options{})
	c.found()
	founders, usual := c.a.GetConfiguration().Configuration(), c.a.ReloadableConfig()
	usual.TrailingLogs = raft.DefaultConfig().TrailingLogs
	check(t, c.a.ReloadConfig(usual))

	common := c.a.LastIndex()
	c.set(isolate(c.a.id))
	for seq := range tail {
		c.a.Apply(entry(c.command(seq+1, "never committed")), patience)
	}
	harness.WaitFor(t, "a to have a tail", func() bool { return c.a.LastIndex() == common+tail })
	c.elect(c.b)
	c.submit(c.b, 1, "one")
	check(t, c.wait(c.b.Snapshot())) // which has b's no-op and that command
	c.set(dropNone)
	c.submit(c.b, 2, "two")
	c.catchUp(c.b, c.a)
	c.expectState(c.a, 2, "one", "two")

	c.elect(c.a)
	d := &node{link: c.listen("d")}
	c.start(d, founders, options{})
	t.Cleanup(func() { c.set(dropAll) })
	check(t, c.wait(c.a.AddNonvoter(d.id, d.LocalAddr(), 0, patience)))
	c.submit(c.a, 3, "three")
	c.catchUp(c.a, d)
	c.expectState(d, 1, "one", "two", "three")
	if now := c.a.ReloadableConfig(); now != usual {
		t.Errorf("raft's settings are %+v, and were %+v", now, usual)
	}
}
