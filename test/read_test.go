package test

import (
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
)

func wantCountOn(t *testing.T, c *clustertest.Cluster, id string, want int) {
	t.Helper()
	l, count := scriptOf(c, id), 0
	if err := c.Node(id).Read(bounded(t), func() { count = len(l.all()) }); err != nil || count != want {
		t.Fatalf("a read on %s saw %d items, with the error %v; want %d", id, count, err, want)
	}
}

func wantNoRead(t *testing.T, ctx context.Context, node *raftonce.Node, cause error) {
	t.Helper()
	wantCause(t, node.Read(ctx, func() { t.Error("the read has run") }), cause)
}

func TestReadOnAnyNodeSeesWhatWasJustAcked(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts})
	client := c.Dial("client")
	for n := 1; n <= 30; n++ {
		submit(t, client, "item", strconv.Itoa(n))
		wantCountOn(t, c, c.IDs()[n%3], n)
	}
}

func TestReadWaitsUntilItsFollowerHasCaughtUp(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts})
	c.MakeLeader("n1")
	client := c.Dial("client")
	resume := c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		return clustertest.Fate{Drop: rpc.To == "n3" && carries(rpc, "withheld")}
	})
	submit(t, client, "withheld", "1")
	wantNoRead(t, brief(t), c.Node("n3"), context.DeadlineExceeded)
	resume()
	wantCountOn(t, c, "n3", 1)
}

// The old leader is given a lease that outlasts the test, so it never learns that it has been replaced.
func TestReadIsNeverServedByALeaderThatWasReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Nodes: 5, Service: scripts, Configure: func(c *raftonce.Config) {
		if c.ID == "n4" || c.ID == "n5" {
			c.TuneRaft = func(c *raft.Config) {
				c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = patience, patience, patience
			}
		}
	}})
	c.MakeLeader("n5")
	wantCountOn(t, c, "n4", 0)
	c.Partition("n4", "n5")
	c.Cut("writer", "n4")
	c.Cut("writer", "n5")
	submit(t, c.Dial("writer"), "new", "1")
	for _, id := range []string{"n4", "n5"} {
		wantNoRead(t, brief(t), c.Node(id), context.DeadlineExceeded)
	}
	c.Heal()
	wantCountOn(t, c, "n4", 1)
	wantCountOn(t, c, "n5", 1)
}

func TestReadWaitsOutTheLossOfItsLeader(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*clustertest.Cluster, string){
		"killed": (*clustertest.Cluster).Kill, "frozen": (*clustertest.Cluster).Freeze,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{Service: scripts})
			submit(t, c.Dial("client"), "item", "1")
			leader := c.Leader()
			follower := c.IDs(leader)[0]
			wantCountOn(t, c, follower, 1)
			lose(c, leader)
			wantCountOn(t, c, follower, 1)
		})
	}
}

func TestReadsThatWaitTogetherShareAnEntry(t *testing.T) {
	t.Parallel()
	const readers, rounds = 100, 10
	c := startCluster(t, clustertest.Config{Service: scripts})
	leader := c.Leader()
	node, ctx, before := c.Node(c.IDs(leader)[0]), bounded(t), c.Node(leader).Raft().LastIndex()
	var (
		reads   atomic.Uint64
		reading sync.WaitGroup
	)
	for range readers {
		reading.Go(func() {
			for range rounds {
				if err := node.Read(ctx, func() { reads.Add(1) }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	reading.Wait()
	if entries := node.Raft().LastIndex() - before; reads.Load() != readers*rounds || entries > reads.Load()/2 {
		t.Fatalf("%d reads took %d entries", reads.Load(), entries)
	}
}

func TestReadEndsWithItsNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts})
	c.Kill("n1")
	c.Kill("n2")
	node, ctx, failed := c.Node("n3"), bounded(t), make(chan error, 1)
	go func() { failed <- node.Read(ctx, func() { t.Error("a read has run with no quorum") }) }()
	wantNoRead(t, brief(t), node, context.DeadlineExceeded)
	c.Stop("n3")
	wantCause(t, harness.Receive(t, "the read to end", failed), raftonce.ErrClosed)
	wantNoRead(t, ctx, node, raftonce.ErrClosed)
}

func TestReadGivesUpOnAServiceThatIsBusy(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	node := startAlone(t, raftonce.Config{Service: g.list()})
	accept(t, dial(t, node.Addr()), "hold")
	harness.Receive(t, "the service to block", g.reached)
	wantNoRead(t, brief(t), node, context.DeadlineExceeded)
}

func TestQueryOnAFollowerAnswersAndFailsAsAClientsDoes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts})
	submit(t, c.Dial("client"), "item", "1")
	node, ctx := c.Node(c.IDs(c.Leader())[0]), bounded(t)
	for query, want := range map[string]string{"count": "1", "session": "0"} {
		if answer, err := node.Query(ctx, []byte(query)); err != nil || string(answer) != want {
			t.Errorf("%q got %q and the error %v; want %q", query, answer, err, want)
		}
	}
	for _, query := range []string{"refuse", "panic"} {
		_, err := node.Query(ctx, []byte(query))
		wantOutcome(t, err, errApplied)
	}
	_, err := node.Query(ended(t), []byte("count"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.Canceled)
	_, err = startAlone(t, raftonce.Config{Service: newList()}).Query(ctx, nil)
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrNoQuerier)
}

func TestReadOnAProgramsRaftNeedsItsLeaderAndNoEnable(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]*ownCluster{"Attach": {wrap: wrapOwn()}, "NewRaft": {adopt: asGiven}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, count := c.found(t, 3), 0
			must(t, leader.raft.Apply([]byte("item"), patience).Error())
			must(t, leader.node.Read(bounded(t), func() { count = len(leader.fsm.all()) }))
			if count != 1 {
				t.Errorf("the read saw %d items", count)
			}
			wantNoRead(t, bounded(t), c.followerOf(leader).node, raft.ErrNotLeader)
		})
	}
}

func TestReadAfterSnapshotsJoinsAndRemovals(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts})
	c.MakeLeader("n1")
	client, n := c.Dial("client"), 0
	next := func() { n++; submit(t, client, "item", strconv.Itoa(n)) }
	next()
	must(t, toolFor(c).Mend(bounded(t), "n3"))
	wantCountOn(t, c, "n3", n)
	c.Kill("n3")
	next()
	c.Snapshot("n1")
	c.Wipe("n3")
	c.Restart("n3")
	wantCountOn(t, c, "n3", n)
	added := c.Add()
	next()
	wantCountOn(t, c, added, n)
	removed := c.Node(added)
	must(t, toolFor(c).Remove(bounded(t), added))
	next()
	_ = removed.Read(brief(t), func() { t.Error("a removed node has served a read") })
}

func TestReadOnDiskSeesWhatWasAckedAfterRestartsAndMends(t *testing.T) {
	t.Parallel()
	c, shelfOf := startShelves(t)
	client, n := c.Dial("client"), 0
	check := func(id string) {
		t.Helper()
		s, got := shelfOf(id), 0
		if err := c.Node(id).Read(bounded(t), func() { got = len(s.all()) }); err != nil || got != n {
			t.Fatalf("%s has read %d of %d, with the error %v", id, got, n, err)
		}
	}
	next := func() { n++; submit(t, client, "item", strconv.Itoa(n)) }
	for _, id := range c.IDs() {
		next()
		check(id)
		c.CutPower(id)
		next()
		c.Restart(id)
		check(id)
		c.Stop(id)
		c.Restart(id)
		check(id)
		c.AwaitReady(id)
		c.MakeLeader(c.IDs(id)[0])
		must(t, toolFor(c).Mend(bounded(t), id))
		check(id)
		c.Wipe(id)
		next()
		c.Snapshot(c.Leader())
		c.Restart(id)
		check(id)
		c.AwaitReady(id)
	}
}

func TestReadOnFollowersWithTLS(t *testing.T) {
	t.Parallel()
	ca, peers, listeners, lists, nodes := newAuthority(t), map[string]string{}, map[string]net.Listener{}, map[string]*list{}, map[string]*raftonce.Node{}
	for _, id := range []string{"n1", "n2", "n3"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		peers[id], listeners[id], lists[id] = l.Addr().String(), l, newList()
	}
	for id := range peers {
		node, err := raftonce.Start(raftonce.Config{ID: id, Addr: peers[id], Listener: listeners[id], Peers: peers, Dir: t.TempDir(), Service: lists[id], Logger: quiet, Security: ca.security(id)})
		must(t, err)
		t.Cleanup(func() { _ = node.Close() })
		nodes[id] = node
	}
	client := dialWith(t, ca.client(peers["n1"], "billing", ""))
	for n := 1; n <= 10; n++ {
		submit(t, client, "item", strconv.Itoa(n))
		for id, node := range nodes {
			got := 0
			if err := node.Read(bounded(t), func() { got = len(lists[id].all()) }); err != nil || got != n {
				t.Fatalf("%s has read %d of %d, with the error %v", id, got, n, err)
			}
		}
	}
}

func TestQueryOnANodeNeedsNoEarlierEntry(t *testing.T) {
	t.Parallel()
	node := newAdopter("a").lead(t, fsm.New(newScript(), quiet))
	if count, err := node.Query(bounded(t), []byte("count")); err != nil || string(count) != "0" {
		t.Errorf("got %q and the error %v", count, err)
	}
}
