package test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestNoBidIsLostOrDoubledBetweenTwoLeaders(t *testing.T) {
	t.Parallel()
	type cluster = *clustertest.Cluster
	for name, fault := range map[string]struct{ strike, mend func(cluster, string) }{
		"killed":  {cluster.Kill, cluster.Restart},
		"closed":  {cluster.Stop, cluster.Restart},
		"frozen":  {cluster.Freeze, cluster.Thaw},
		"cut off": {func(c cluster, id string) { c.Partition(id) }, func(c cluster, _ string) { c.Heal() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{Configure: withStreamWindow})
			bids := startStream(t, c.Dial("bidder"), func(n int) string { return "bid" + strconv.Itoa(n) })
			bids.awaitProgress()

			leader := c.Leader()
			fault.strike(c, leader)
			bids.awaitProgress()
			pendings := bids.end()
			wantPositions(t, pendings, 1)

			fault.mend(c, leader)
			wantEverywhere(t, c, numbered("bid", len(pendings))...)
		})
	}
}

func TestCommandOfALeaderThatIsCutOffAppliesOnce(t *testing.T) {
	t.Parallel()
	for name, followers := range map[string]int{"it reached no follower": 0, "it reached one": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{})
			client, trap := c.Dial("client"), setTrap(c, "in doubt", followers)
			pending := accept(t, client, "in doubt")

			c.Partition(trap.awaitVictim(t))
			wantReply(t, pending, "1")
			submit(t, client, "next", "2")

			trap.remove()
			c.Heal()
			wantEverywhere(t, c, "in doubt", "next")
		})
	}
}

func TestLeaderWhoseTailWasOverwrittenRunsTheRetryWhenItLeadsAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client, other := c.Dial("client"), c.Dial("other")
	trap := setTrap(c, "overwritten", 0)
	reconnect := c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Client == "client" && f.Kind == "Resume" && trap.victim.Load() != nil {
			return sever
		}
		return pass
	})
	pending := accept(t, client, "overwritten")

	leader := trap.awaitVictim(t)
	c.Partition(leader)
	submit(t, other, "in its place", "1")
	c.Heal()
	wantEverywhere(t, c, "in its place")

	trap.remove()
	c.MakeLeader(leader)
	reconnect()
	wantReply(t, pending, "2")
	wantEverywhere(t, c, "in its place", "overwritten")
}

// While n1's service is held up, its first term still waits for its entries, and
// none of the later ones gets past its barrier.
func TestNodeThatLosesAndRegainsTheLeadUnnoticedLosesNothing(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	c := startCluster(t, clustertest.Config{Service: func(id string) raftonce.Service {
		if id == "n1" {
			return g.list()
		}
		return newList()
	}})
	c.MakeLeader("n1")
	client := c.Dial("client")
	cmds := []string{"hold"}
	pendings := acceptAll(t, client, cmds)
	harness.Receive(t, "n1's service to block", g.reached)

	for _, round := range numbered("round", 3) {
		for _, id := range []string{"n2", "n1"} {
			more := numbered(round+id+"-", 5)
			cmds, pendings = append(cmds, more...), append(pendings, acceptAll(t, client, more)...)
			c.MakeLeader(id)
		}
	}
	g.open()
	wantPositions(t, pendings, 1)
	wantEverywhere(t, c, cmds...)
}

func TestIdleClientLeavesALeaderThatIsFrozenWithItsSocketsOpen(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Configure: withTTL(4 * time.Second)})
	client := c.Dial("client")
	submit(t, client, "before", "1")

	frozen := c.Leader()
	var moved atomic.Bool
	c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Kind == "Pong" && f.Node != frozen {
			moved.Store(true)
		}
		return pass
	})
	c.Freeze(frozen)
	harness.WaitFor(t, "the client to reach the next leader", moved.Load)

	submit(t, client, "after", "2")
	c.Thaw(frozen)
	wantEverywhere(t, c, "before", "after")
}

func TestClientThatKnowsOneFollowerOutlivesIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	known := c.IDs(c.Leader())[0]
	cfg := c.ClientConfig("client")
	cfg.Addrs = []string{c.Node(known).Addr()}
	client := dialWith(t, cfg)
	submit(t, client, "before", "1")

	c.Kill(known)
	c.MakeLeader(c.IDs(known, c.Leader())[0])
	submit(t, client, "after", "2")
	c.Restart(known)
	wantEverywhere(t, c, "before", "after")
}

func TestLeaderClosesWithEntriesThatCannotCommit(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client, trap := c.Dial("client"), setTrap(c, "stuck", 0)
	cmds := numbered("stuck", 20)
	pendings := acceptAll(t, client, cmds)

	leader := trap.awaitVictim(t)
	c.Partition(leader)
	c.Stop(leader)
	wantPositions(t, pendings, 1)

	trap.remove()
	c.Heal()
	c.Restart(leader)
	wantEverywhere(t, c, cmds...)
}
