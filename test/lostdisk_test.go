package test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestNodeThatLostItsDiskDoesNotVoteAwayAWriteThatItAcked(t *testing.T) {
	t.Parallel()
	const leader, wiped, behind = "n1", "n2", "n3"
	c := startCluster(t, clustertest.Config{})
	allowElections := c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		_, campaigns := rpc.Request.(*raft.RequestPreVoteRequest)
		return clustertest.Fate{Drop: campaigns && rpc.From != leader}
	})
	c.MakeLeader(leader)
	client := c.Dial("client")
	must(t, c.CheckReplicas())
	stopStarving := c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		return clustertest.Fate{Drop: rpc.To == behind && carries(rpc, "acked")}
	})
	submit(t, client, "acked", "1")
	c.Wipe(wiped)
	c.Partition(leader)
	allowElections()
	c.Restart(wiped)
	harness.WaitFor(t, "the wiped node to find the cluster", func() bool { return c.Node(wiped).Status().Cluster != "" })

	var asked atomic.Int32
	c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		if _, ok := rpc.Request.(*raft.RequestPreVoteRequest); ok && rpc.From == behind && rpc.To == wiped && rpc.Response == nil {
			asked.Add(1)
		}
		return pass
	})
	leads := func() bool { return c.Node(behind).Raft().State() == raft.Leader }
	harness.WaitFor(t, "the node that is behind to stand twice", func() bool { return asked.Load() >= 2 || leads() })
	if leads() {
		t.Fatal("a node without the acked write was elected")
	}
	wantMention(t, c.Node(wiped).Ready(), "not a member yet")

	stopStarving()
	c.Heal()
	awaitAllReady(t, c)
	c.MakeLeader(wiped)
	submit(t, client, "next", "2")
	wantEverywhere(t, c, "acked", "next")
}

// lengthenLog appends more entries than one request carries.
func lengthenLog(t *testing.T, c *clustertest.Cluster) {
	t.Helper()
	client := c.Dial("filler")
	for _, position := range numbered("", 40) {
		submit(t, client, "filler", position)
	}
}

// overhear makes a node lead, and returns a request of type R that it sent to n1.
func overhear[R any](t *testing.T, c *clustertest.Cluster, from string) clustertest.RPC {
	t.Helper()
	heard := make(chan clustertest.RPC, 1)
	defer c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		if _, ok := rpc.Request.(R); ok && rpc.From == from && rpc.To == "n1" {
			select {
			case heard <- rpc:
			default:
			}
		}
		return pass
	})()
	c.MakeLeader(from)
	return harness.Receive(t, "a request from "+from, heard)
}

func TestNewcomerStaysOutOfElectionsUntilItHoldsItsAdmission(t *testing.T) {
	t.Parallel()
	for _, founders := range []int{1, 3} {
		t.Run(fmt.Sprint("one of ", founders, " founders"), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{Nodes: founders})
			lengthenLog(t, c)
			for len(c.IDs()) < 3 {
				c.Add()
			}
			awaitAllReady(t, c)
			staleEntries := overhear[*raft.AppendEntriesRequest](t, c, "n2")
			ballot := overhear[*raft.RequestVoteRequest](t, c, "n3")
			c.Wipe("n1")

			// It gets the first entries, by which it votes, and then hears nothing.
			stalled, release := make(chan struct{}), make(chan struct{})
			stall := sync.OnceFunc(func() { close(stalled) })
			var stood atomic.Bool
			c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
				request, replicates := rpc.Request.(*raft.AppendEntriesRequest)
				switch {
				case rpc.From == "n1":
					stood.Store(true)
				case rpc.To != "n1" || !replicates:
				case isClosed(stalled):
					return clustertest.Fate{Until: release}
				case rpc.Response != nil && len(request.Entries) > 0 && request.Entries[0].Index == 1:
					stall()
				}
				return pass
			})
			for range 2 {
				c.Restart("n1")
				harness.Receive(t, "the newcomer to get the first entries", stalled)
				node := c.Node("n1")
				term := node.Status().Term
				if voters := votersOf(node); len(voters) != founders || voters["n1"] == "" {
					t.Fatalf("the newcomer is not in the first configuration, but in %v", voters)
				}
				_, err := ballot.Repeat()
				wantMention(t, err, "no part in elections")
				_, err = staleEntries.Repeat()
				wantMention(t, err, "admitted in a later term")
				elapse(1200 * time.Millisecond) // three of the kit's timeouts
				if state := node.Raft().State(); stood.Load() || state != raft.Follower || node.Status().Term != term {
					t.Fatalf("the newcomer stood for election, and is %v", state)
				}
			}

			close(release)
			awaitAllReady(t, c)
			c.MakeLeader("n1")
			must(t, c.CheckReplicas())
		})
	}
}
