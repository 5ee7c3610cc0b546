package clustertest_test

import (
	"slices"
	"testing"

	"github.com/raftonce/raftonce/clustertest"
)

func TestWipedAndAddedNodesCarryTheClusterOn(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList})
	client := c.Dial("c")
	appendAt(t, client, 1)

	c.Wipe("n1")
	c.Restart("n1")
	c.AwaitReady("n1")
	added := c.Add()
	c.AwaitReady(added)
	c.MakeLeader("n2")
	c.Remove("n2")
	if want := []string{"n1", "n3", "n4"}; !slices.Equal(c.IDs(), want) {
		t.Errorf("the nodes are %q, want %q", c.IDs(), want)
	}

	// The two that began empty are a quorum only if both vote, and n2 does not.
	c.Kill("n3")
	appendAt(t, client, 2)
	identical(t, c)
}
