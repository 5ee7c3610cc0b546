package test

import (
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/harness"
)

func TestEarlierIncarnationThatComesBackIsRefusedAndStops(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	nodes := w.startAll("", peers)
	nodes["n3"].stop()
	successor := w.start("n3", "empty", peers)
	awaitReady(t, successor.Node)
	client := w.dial(peers["n1"])
	submit(t, client, "x", "1")
	successor.stop()

	earlier := w.start("n3", "n3", peers)
	harness.Receive(t, "the earlier incarnation to stop", earlier.Done())
	wantMention(t, earlier.Err(), earlier.dir, `"n3"`, "empty directory")
	wantItems(t, earlier.list)
	submit(t, client, "y", "2")
}

func TestMemberThatNeverMetASuccessorStillRefusesTheEarlierIncarnation(t *testing.T) {
	t.Parallel()
	w, peers := newTown(t), street("a", "n1", "n2", "n3")
	nodes := w.startAll("", peers)
	nodes["n3"].stop()
	w.refuse(peers["n2"], peers["n3"])
	successor := w.start("n3", "empty", peers)
	harness.WaitFor(t, "n1 to admit the successor", func() bool {
		if nodes["n2"].Status().Leader == "n2" {
			nodes["n2"].Raft().LeadershipTransferToServer("n1", raft.ServerAddress(peers["n1"]))
		}
		return successor.Ready() == nil
	})
	successor.stop()
	nodes["n1"].stop()

	// Together, these two would be a quorum that lacks what the other two acked.
	w.heal()
	earlier := w.start("n3", "n3", peers)
	harness.Receive(t, "the earlier incarnation to stop", earlier.Done())
	wantMention(t, earlier.Err(), earlier.dir)
}
