package test

import (
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func TestScalingFromOneToFiveAndBackUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1, Configure: withStreamWindow})
	s := streamNumbers(t, c)
	wantVoters := func(want int) {
		t.Helper()
		s.awaitProgress()
		if got := votersOf(c.Node(c.Leader())); len(got) != want {
			t.Fatalf("the voters are %v; want %d", got, want)
		}
	}
	for _, size := range []int{3, 5} {
		s.awaitProgress()
		c.Add()
		c.Add()
		awaitAllReady(t, c)
		wantVoters(size)
		c.Snapshot(c.Leader()) // the next two join by snapshot
	}
	for size := 4; size > 0; size-- {
		c.Remove(c.Leader())
		wantVoters(size)
	}
	c.Restart(c.Leader())
	s.awaitProgress()
	wantEverywhere(t, c, wantStreamed(t, s)...)
}

func TestClientFollowsTheClusterBeyondTheOneNodeThatItWasGiven(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	follower := c.IDs(c.Leader())[0]
	cfg := c.ClientConfig("client")
	cfg.Addrs = []string{c.Node(follower).Addr()}
	client := dialWith(t, cfg)
	submit(t, client, "x", "1")

	newcomer := c.Add()
	awaitReady(t, c.Node(newcomer))
	c.MakeLeader(newcomer)
	c.Remove(follower)
	submit(t, client, "y", "2")
	wantEverywhere(t, c, "x", "y")
}

func TestBusyClientHearsOfNewMembersBeforeItsOnlyNodeDies(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 1, Configure: func(cfg *raftonce.Config) {
		withStreamWindow(cfg)
		cfg.SessionTTL = time.Hour // so that no keep-alive brings the news
	}})
	s := streamNumbers(t, c)
	s.awaitProgress()
	first := c.Leader()
	c.Add()
	c.Add()
	awaitAllReady(t, c)
	s.awaitProgress()

	c.Kill(first)
	c.Leader()
	s.awaitProgress()
}
