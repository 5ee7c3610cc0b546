package clustertest_test

import (
	"io"
	"slices"
	"testing"

	"github.com/raftonce/raftonce"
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

// interrupted is a list that lets a test act in the middle of a snapshot.
type interrupted struct {
	list
	during chan func()
}

func (s *interrupted) Snapshot() (io.WriterTo, error) {
	select {
	case act := <-s.during:
		act()
	default:
	}
	return s.list.Snapshot()
}

// A node that joins has endless timeouts until it has caught up. If it got them
// back afterwards, it would never give up on a leader that has gone.
func TestSnapshotLeavesTimeoutsThatChangedMeanwhile(t *testing.T) {
	t.Parallel()
	during := make(chan func(), 1)
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: func(string) raftonce.Service { return &interrupted{during: during} }})
	appendAt(t, c.Dial("c"), 1)
	r := c.Node("n1").Raft()
	want := r.ReloadableConfig()
	setTimeouts(t, r, never)
	during <- func() { setTimeouts(t, r, want.HeartbeatTimeout) }
	c.Snapshot("n1")
	if got := r.ReloadableConfig(); got != want {
		t.Errorf("raft's settings are %+v, want %+v", got, want)
	}
}
