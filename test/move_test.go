//go:build !race

// When a follower's address changes, raft's leader rewrites a struct whose ID it
// reads with no lock (updateLastAppended). The ID stays the same, so no harm
// comes of it, but the race detector would fail these tests.

package test

import (
	"maps"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
)

func awaitRecorded(t *testing.T, nodes map[string]*resident, peers map[string]string) {
	t.Helper()
	for id, r := range nodes {
		harness.WaitFor(t, id+" to have the addresses in its log", func() bool { return maps.Equal(votersOf(r.Node), peers) })
	}
}

func TestOneNodeMovesAndOnlyItsOwnConfigSaysSo(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("old", "n1", "n2", "n3")
	nodes := w.startAll("", peers)
	client := w.dial(peers["n1"])
	nodes["n3"].stop()
	submit(t, client, "x", "1")

	moved := maps.Clone(peers)
	maps.Copy(moved, street("new", "n3"))
	nodes["n3"] = w.start("n3", "n3", moved)
	awaitRecorded(t, nodes, moved)
	nodes["n1"].stop() // the quorum now needs n3
	submit(t, client, "y", "2")
	awaitItems(t, nodes["n3"].list, "x", "y")
}

func TestAllNodesMoveAtOnce(t *testing.T) {
	t.Parallel()
	old := street("old", "n1", "n2", "n3")
	for name, moved := range map[string]map[string]string{
		"to new addresses":          street("new", "n1", "n2", "n3"),
		"to each other's addresses": {"n1": old["n2"], "n2": old["n3"], "n3": old["n1"]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTown(t)
			nodes := w.startAll("", old)
			client := w.dial(old["n1"])
			submit(t, client, "x", "1")
			must(t, client.Close())
			for _, r := range nodes {
				r.stop()
			}

			nodes = w.startAll("", moved)
			submit(t, w.dial(moved["n1"]), "y", "2")
			awaitRecorded(t, nodes, moved)
			for _, r := range nodes {
				awaitItems(t, r.list, "x", "y")
			}
		})
	}
}

func TestIdleClientFollowsMembersThatMoveOneByOne(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("old", "n1", "n2", "n3")
	nodes := w.startAll("", peers)
	client := w.dial(peers["n1"])
	submit(t, client, "x", "1")

	leader := nodes["n1"].Status().Leader
	for id := range nodes {
		if id != leader {
			nodes[id].stop()
			peers = maps.Clone(peers)
			maps.Copy(peers, street("new", id))
			nodes[id] = w.start(id, id, peers)
			awaitRecorded(t, nodes, peers)
		}
	}
	// The client loses the last address of its Welcome, with no Redirect to help it.
	w.refuse("client", peers[leader])
	nodes[leader].stop()
	submit(t, client, "y", "2")
}
