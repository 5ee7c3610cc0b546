package test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
)

// copyRunning copies a member's directory to another name, and starts the member again.
func copyRunning(w *town, nodes map[string]*resident, peers map[string]string, id, to string) {
	nodes[id].stop()
	must(w.t, os.CopyFS(filepath.Join(w.root, to), os.DirFS(nodes[id].dir)))
	nodes[id] = w.start(id, id, peers)
	awaitReady(w.t, nodes[id].Node)
}

func TestCopyOfARunningMembersDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ids   []string
		apart bool
	}{
		"in a cluster of three":        {ids: []string{"n1", "n2", "n3"}},
		"that cannot reach the member": {ids: []string{"n1", "n2", "n3"}, apart: true},
		"in a cluster of one":          {ids: []string{"n1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, peers := newTown(t), street("a", c.ids...)
			nodes := w.startAll("", peers)
			copyRunning(w, nodes, peers, "n1", "copy")
			elsewhere := maps.Clone(peers)
			maps.Copy(elsewhere, street("b", "n1"))
			if c.apart {
				w.refuse(elsewhere["n1"], peers["n1"])
			}

			twin := w.start("n1", "copy", elsewhere)
			harness.Receive(t, "the copy to stop", twin.Done())
			wantMention(t, twin.Err(), twin.dir, "a copy of the other's directory", peers["n1"])
			submit(t, w.dial(peers["n1"]), "x", "1")
			for _, r := range nodes {
				awaitItems(t, r.list, "x")
				if got := votersOf(r.Node); !maps.Equal(got, peers) || r.Err() != nil {
					t.Errorf("the voters are %v, and the error is %v", got, r.Err())
				}
			}
		})
	}
}

// So it is with a pod that is replaced while the old one runs on.
func TestCopyThatTakesOverTheMembersNameIsRefused(t *testing.T) {
	t.Parallel()
	for name, ofLeader := range map[string]bool{"a follower's": false, "the leader's": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, peers := newTown(t), street("a", "n1", "n2", "n3")
			w.timeout = time.Second
			nodes := w.startAll("", peers)
			copyRunning(w, nodes, peers, "n1", "copy")
			leader := map[bool]string{true: "n1", false: "n2"}[ofLeader]
			tool := &admin.Client{Addrs: []string{peers["n3"]}, Dialer: tcp.Dialer{Connect: w.dialer("tool")}}
			_, err := tool.Transfer(bounded(t), leader)
			must(t, err)
			client := w.dial(peers[leader])
			submit(t, client, "x", "1")
			awaitItems(t, nodes["n1"].list, "x")

			twin := w.start("n1", "copy", peers)
			harness.Receive(t, "the copy to stop", twin.Done())
			wantMention(t, twin.Err(), "a copy of the other's directory", "keep its directory")
			if got := twin.list.all(); len(got) > 0 || nodes["n1"].Err() != nil {
				t.Errorf("the copy has been sent %q, and the member's error is %v", got, nodes["n1"].Err())
			}
			must(t, client.Close())
		})
	}
}

// growAndLoseTheFounder returns the members that are left of a cluster that has grown from one to three.
func growAndLoseTheFounder(t *testing.T) (*town, map[string]string, map[string]*resident) {
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	founder := w.start("n1", "n1", street("a", "n1"))
	client := w.dial(peers["n1"])
	submit(t, client, "x", "1")
	must(t, client.Close())
	nodes := map[string]*resident{}
	for _, id := range []string{"n2", "n3"} {
		nodes[id] = w.start(id, id, peers)
		awaitReady(t, nodes[id].Node)
	}
	founder.stop()
	submit(t, w.dial(peers["n2"]), "y", "2")
	return w, peers, nodes
}

func TestWipedFounderWhosePeersNameOnlyItselfRejoinsWhenItIsCalledOn(t *testing.T) {
	t.Parallel()
	w, _, nodes := growAndLoseTheFounder(t)
	w.timeout = patience // it then listens for as long as it ever does
	founder := w.start("n1", "empty", street("a", "n1"))
	harness.WaitFor(t, "it to have a cluster", func() bool { return founder.Status().Cluster != "" })
	if founder.Status().Cluster != nodes["n2"].Status().Cluster {
		t.Fatal("it has founded a second cluster")
	}
	awaitReady(t, founder.Node)
	awaitItems(t, founder.list, "x", "y")
}

func TestWipedFounderKnowsThatItIsMeantUnderAnotherNameForItsAddress(t *testing.T) {
	t.Parallel()
	w, peers, _ := growAndLoseTheFounder(t)
	alias := street("alias", "n1")
	founder := w.start("n1", "empty", alias)
	awaitReady(t, founder.Node)
	defer w.alias(peers["n1"], alias["n1"])()
	harness.Receive(t, "it to stop", founder.Done())
	wantMention(t, founder.Err(), "a cluster of its own")
}

func TestWipedFounderThatIsCalledOnTooLateStops(t *testing.T) {
	t.Parallel()
	w, peers, nodes := growAndLoseTheFounder(t)
	w.refuse(peers["n1"], peers["n2"])
	w.refuse(peers["n1"], peers["n3"])
	founder := w.start("n1", "empty", street("a", "n1"))
	awaitReady(t, founder.Node)
	w.heal()
	for range 2 {
		harness.Receive(t, "it to stop", founder.Done())
		wantMention(t, founder.Err(), founder.dir, "a cluster of its own", "Config.Peers", "move the directory aside")
		founder = w.start("n1", "empty", street("a", "n1"))
	}
	founder.stop()

	founder = w.start("n1", "another", peers)
	awaitItems(t, founder.list, "x", "y")
	must(t, nodes["n2"].Err())
}

func TestMemberWhosePeersAreOutOfDateGoesOn(t *testing.T) {
	t.Parallel()
	w, ours, theirs := newTown(t), street("a", "n1", "n2", "n3"), street("b", "n1", "n2", "n3")
	nodes := w.startAll("", ours)
	w.startAll("other-", theirs)
	for _, r := range nodes {
		r.stop()
	}
	stale := maps.Clone(theirs)
	stale["n3"] = ours["n3"]

	member := w.start("n3", "n3", stale)
	harness.WaitFor(t, "it to ask the strangers again", func() bool { return w.calls(ours["n3"], theirs["n1"]) > 1 || member.Err() != nil })
	must(t, member.Err())
	w.start("n2", "n2", ours) // the quorum needs both
	client := w.dial(ours["n2"])
	for _, position := range numbered("", 20) {
		submit(t, client, "x", position)
	}
	must(t, member.Err())
}

func TestReplacementInAnotherClusterUnseatsNobody(t *testing.T) {
	t.Parallel()
	w, ours, theirs := newTown(t), street("a", "n1", "n2", "n3"), street("b", "n1", "n2", "n3")
	nodes, strangers := w.startAll("", ours), w.startAll("other-", theirs)
	strangers["n3"].stop()
	awaitReady(t, w.start("n3", "empty", theirs).Node)
	strangers["n1"].stop()
	stale := maps.Clone(theirs)
	stale["n3"] = ours["n3"]

	w.start("n1", "other-n1", stale)
	harness.WaitFor(t, "the stranger to call", func() bool { return w.calls(theirs["n1"], ours["n3"]) > 0 })
	nodes["n3"].stop()
	awaitReady(t, w.start("n3", "n3", ours).Node)
}

func TestNewcomerWhosePeersAreOfTwoClustersJoinsNeither(t *testing.T) {
	t.Parallel()
	w := newTown(t)
	w.startAll("", street("a", "n1"))
	w.startAll("", street("a", "n2"))
	newcomer := w.start("n3", "n3", street("a", "n1", "n2", "n3"))
	harness.WaitFor(t, "it to ask", func() bool {
		return newcomer.Status().Cluster != "" || mentions(newcomer.Ready(), "different clusters")
	})
	if cluster := newcomer.Status().Cluster; cluster != "" {
		t.Fatalf("it has chosen cluster %s", cluster)
	}
}

func TestRecoveredClusterThatHasGrownOutlivesAStrayRival(t *testing.T) {
	t.Parallel()
	s := startSiteWithACommand(t)
	s.stop("a", "b", "c")
	must(t, errors.Join(raftonce.Recover(s.config("a"), nil), raftonce.Recover(s.config("c"), nil), os.RemoveAll(s.config("b").Dir)))
	s.start("a", "b")
	s.awaitItems("b", "kept")
	s.stop("a", "b")

	s.start("c")
	s.awaitItems("c", "kept")
	s.start("a", "b")
	submit(t, dialWith(t, raftonce.ClientConfig{Addrs: []string{sitePeers["a"]}, Dial: s.connect}), "more", "2")
	s.awaitItems("b", "kept", "more")
}
