package test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// wantStreamed ends a stream of "c1", "c2" and so on, and checks that each got its
// place in the list, with no error. It returns the commands.
func wantStreamed(t *testing.T, s *stream) []string {
	t.Helper()
	pendings := s.end()
	wantPositions(t, pendings, 1)
	return numbered("c", len(pendings))
}

func streamNumbers(t *testing.T, c *clustertest.Cluster) *stream {
	return startStream(t, c.Dial("client"), func(n int) string { return "c" + strconv.Itoa(n) })
}

func TestKilledLeaderIsReplacedWithNoTimeout(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{3, 5} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clustertest.Config{Nodes: nodes, Configure: withoutTimeouts})
			client := c.Dial("client")
			var cmds []string
			write := func() {
				cmds = numbered("c", len(cmds)+1)
				submit(t, client, cmds[len(cmds)-1], strconv.Itoa(len(cmds)))
			}
			for range 2 {
				awaitAllReady(t, c)
				var killed []string
				for range nodes / 2 {
					write()
					awaitFollowers(t, c, killed...)
					killed = append(killed, c.Leader())
					c.Kill(killed[len(killed)-1])
				}
				write()
				for _, id := range killed {
					c.Restart(id)
				}
			}
			wantEverywhere(t, c, cmds...)
		})
	}
}

// awaitFollowers waits until every node but those that are down knows the leader.
// One that does not has no crash to see.
func awaitFollowers(t *testing.T, c *clustertest.Cluster, down ...string) {
	t.Helper()
	leader := c.Leader()
	for _, id := range c.IDs(down...) {
		harness.WaitFor(t, id+" to follow "+leader, func() bool { return c.Node(id).Status().Leader == leader })
	}
}

// It runs alone, since a hand-over has two seconds of the real clock, which the other tests can take from it under -race.
func TestRollingRestartUnderLoadShowsClientsNoError(t *testing.T) {
	c := startCluster(t, clustertest.Config{Configure: func(c *raftonce.Config) {
		withoutTimeouts(c)
		withStreamWindow(c)
	}})
	s := streamNumbers(t, c)
	for _, id := range c.IDs() {
		awaitAllReady(t, c)
		c.MakeLeader(id)
		s.awaitProgress()
		awaitFollowers(t, c)
		closed := c.Node(id)
		term := closed.Status().Term
		c.Stop(id)
		if closed.Status().Term == term {
			t.Fatalf("%s closed in term %d, which it led; want it to have handed over", id, term)
		}
		s.awaitProgress()
		c.Restart(id)
	}
	wantEverywhere(t, c, wantStreamed(t, s)...)
}

func TestFollowersThatEachLoseTheLeaderAloneDeposeNobody(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	w.timeout = time.Hour
	nodes := w.startAll("", peers)
	client, before := w.dial(peers["n1"]), nodes["n1"].Status()
	if before.Leader != "n1" {
		t.Fatalf("the first leader is %q", before.Leader)
	}

	// n2 comes last, since it wins ties: it would stand on n3's earlier alarm.
	cmds := numbered("c", 2)
	for i, turn := range []struct{ alone, other string }{{"n3", "n2"}, {"n2", "n3"}} {
		asked := w.calls(peers[turn.alone], peers[turn.other])
		w.refuse(peers["n1"], peers[turn.alone])
		harness.WaitFor(t, turn.alone+" to canvass", func() bool { return w.calls(peers[turn.alone], peers[turn.other]) > asked })
		w.heal()
		submit(t, client, cmds[i], strconv.Itoa(i+1))
		for id, r := range nodes {
			awaitItems(t, r.list, cmds[:i+1]...)
			if got := r.Status(); got.Term != before.Term || got.Leader != before.Leader {
				t.Fatalf("%s follows %q in term %d; want no election", id, got.Leader, got.Term)
			}
		}
	}
}
