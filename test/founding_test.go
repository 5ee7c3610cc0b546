package test

import (
	"maps"
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestFoundingWaitsForAllPeersAndSaysWhoIsMissing(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	n1, n2 := w.start("n1", "n1", peers), w.start("n2", "n2", peers)
	for _, r := range []*resident{n1, n2} {
		awaitNotReady(t, r.Node, "all peers must be up", `"n3"`, peers["n3"])
		r.log.await(t, peers["n3"])
		if status := r.Status(); status.Cluster != "" || status.Term != 0 {
			t.Fatalf("two of three founded a cluster: %+v", status)
		}
	}

	n3 := w.start("n3", "n3", peers)
	submit(t, w.dial(peers["n3"]), "x", "1")
	for _, r := range []*resident{n1, n2, n3} {
		awaitReady(t, r.Node)
		if got, want := r.Status().Cluster, n1.Status().Cluster; got == "" || got != want {
			t.Fatalf("the founders are of clusters %q and %q", got, want)
		}
	}
}

func TestSlowFounderFindsItselfOnTheListAfterARestart(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	w.refused[townRoute{peers["n3"], peers["n1"]}] = true // n3 answers, but cannot ask
	w.refused[townRoute{peers["n3"], peers["n2"]}] = true
	slow := w.start("n3", "n3", peers)
	w.start("n1", "n1", peers)
	w.start("n2", "n2", peers)
	submit(t, w.dial(peers["n1"]), "x", "1")
	slow.stop()

	w.heal()
	slow = w.start("n3", "n3", peers)
	awaitItems(t, slow.list, "x")
	slow.log.await(t, "founded a cluster")
}

func TestFoundersThatDisagreeOnPeersFoundNothingUntilTheyAgree(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	n1, n2, n3 := w.start("n1", "n1", street("a", "n1", "n2")), w.start("n2", "n2", peers), w.start("n3", "n3", peers)
	for _, r := range []*resident{n1, n2, n3} {
		awaitNotReady(t, r.Node, "must agree on Config.Peers", `["n1" "n2"]`, `["n1" "n2" "n3"]`)
	}

	n1.stop()
	n1 = w.start("n1", "n1", peers)
	awaitReady(t, n1.Node)
	if got := votersOf(n1.Node); !maps.Equal(got, peers) {
		t.Fatalf("the voters are %v", got)
	}
}

func TestDirectoryOfAnotherClusterStopsTheNodeAndIsNamed(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	// The stranger's log is the longer one.
	stranger := w.start("n3", "other", street("b", "n3"))
	client := w.dial(stranger.Addr())
	for _, position := range numbered("", 20) {
		submit(t, client, "foreign", position)
	}
	must(t, client.Close())
	stranger.stop()
	nodes := w.startAll("", peers)
	nodes["n3"].stop()

	stranger = w.start("n3", "other", peers)
	harness.Receive(t, "the node to stop", stranger.Done())
	wantMention(t, stranger.Err(), stranger.dir, nodes["n1"].Status().Cluster, "empty directory")
	submit(t, w.dial(peers["n1"]), "x", "1")
	awaitItems(t, nodes["n1"].list, "x")
	awaitItems(t, nodes["n2"].list, "x")
}

func TestClusterThatTakesOverAnAddressGetsNeitherEntriesNorCommands(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	nodes := w.startAll("", peers)
	client := w.dial(peers["n3"])
	submit(t, client, "x", "1")
	nodes["n3"].stop()
	stranger := w.start("other", "other", map[string]string{"other": peers["n3"]})
	submit(t, w.dial(stranger.Addr()), "foreign", "1")
	submit(t, client, "y", "2")

	nodes["n1"].stop()
	nodes["n2"].stop()
	asked := w.calls("client", stranger.Addr())
	pending := accept(t, client, "z")
	harness.WaitFor(t, "the client to try the stranger", func() bool { return w.calls("client", stranger.Addr()) > asked+1 })
	w.start("n1", "n1", peers)
	w.start("n2", "n2", peers)
	wantReply(t, pending, "3")
	wantItems(t, stranger.list, "foreign")
}

func TestClientOfAClusterThatWasFoundedAnewIsToldSo(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1")
	first := w.start("n1", "first", peers)
	client := w.dial(peers["n1"])
	submit(t, client, "x", "1")
	first.stop()
	pending := accept(t, client, "y")

	second := w.start("n1", "second", peers)
	submit(t, w.dial(peers["n1"]), "z", "1")
	_, err := pending.Wait(bounded(t))
	wantMention(t, err, "restored")
	_, err = client.Submit(bounded(t), []byte("y"))
	wantOutcome(t, err, raftonce.ErrNotApplied)
	wantItems(t, second.list, "z")
}

func TestAddressesStayNames(t *testing.T) {
	t.Parallel()
	peers, listeners := map[string]string{}, map[string]net.Listener{}
	for _, id := range []string{"n1", "n2"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		listeners[id], peers[id] = listener, strings.Replace(listener.Addr().String(), "127.0.0.1", "localhost", 1)
	}
	var node *raftonce.Node
	for id, listener := range listeners {
		started, err := raftonce.Start(raftonce.Config{ID: id, Dir: t.TempDir(), Peers: peers, Listener: listener, Service: newList(), Logger: quiet})
		must(t, err)
		t.Cleanup(func() { must(t, started.Close()) })
		node = started
	}
	submit(t, dial(t, peers["n2"]), "x", "1")
	if got := votersOf(node); !maps.Equal(got, peers) {
		t.Fatalf("the log has the addresses %v; want %v", got, peers)
	}
}

func TestClientThatCameBeforeTheFoundingGetsNoSessionOnThatConnection(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2")
	n1 := w.start("n1", "n1", peers)
	link, _, err := tcp.Dialer{Connect: w.dialer("client")}.Dial(bounded(t), peers["n1"], wire.Hello{Purpose: wire.ForClient}.Encode())
	must(t, err)
	defer func() { _ = link.Close() }()

	n2 := w.start("n2", "n2", peers)
	awaitReady(t, n2.Node)
	harness.WaitFor(t, "n1 to lead", func() bool {
		_ = n2.Raft().LeadershipTransfer().Error() // it fails unless n2 leads
		return n1.Status().Leader == "n1" && n1.Ready() == nil
	})
	// On a slow machine the node may have hung up by now, which is as good.
	_ = link.WriteMessage(&wire.Open{ID: [16]byte{1}})
	if m, _ := link.ReadMessage(wire.MaxFrame); n1.Status().Sessions != 0 {
		t.Fatalf("a client that could not check the cluster got %#v", m)
	}
}

func TestIdleNodeCanTakeASnapshotRightAfterAChangeOfMembership(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	must(t, node.Raft().AddNonvoter("alone", raft.ServerAddress(node.Addr()), 0, patience).Error())
	must(t, node.Raft().Snapshot().Error())
}
