package release

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wal"
)

func TestRollingUpgradeUnderLoadCanGoBackUntilItsLastNode(t *testing.T) {
	c := startCluster(t, released)
	c.startClient(released)
	c.startClient(current)
	c.awaitRounds(3)

	c.catchUpBySnapshot("n1", current, "n2")
	c.catchUpBySnapshot("n3", released, "n1")
	c.restart("n2", current)
	for _, id := range []string{"n3", "n2"} {
		c.tool(current, "transfer", id)
		c.awaitRounds(3)
	}

	// Both have led, and n1 has a snapshot of its own, so these read what the current code wrote.
	c.restart("n1", released)
	c.restart("n2", released)

	for _, id := range ids {
		c.restart(id, current)
	}
	c.awaitFormat(2)
	for _, id := range ids {
		harness.WaitFor(t, "an entry in the segments of "+id, func() bool {
			found, err := wal.Read(wal.SystemDir(filepath.Join(c.dir(id), storage.LogDir)))
			return err == nil && found.HasEntries()
		})
	}
	c.awaitRounds(3)
	c.awaitHealthy(current)
	c.wantNoWayBack("n1")
	c.tool(current, "snapshot", "-addr", c.relays["n2"].addr)
	c.wantNoWayBack("n2")
	c.audit(released)
}

// restart is one step of a rolling upgrade, or of the way back.
func (c *cluster) restart(id string, b build) {
	c.t.Helper()
	c.stop(id)
	c.awaitRounds(1)
	c.start(b, id)
	c.awaitHealthy(current)
}

// catchUpBySnapshot restarts id on b, after leader has dropped entries that id lacks.
// It begins again if an election has left the sending to another node.
func (c *cluster) catchUpBySnapshot(id string, b build, leader string) {
	c.t.Helper()
	c.await(func() error {
		c.stop(id)
		c.tool(current, "transfer", leader)
		c.awaitRounds(10) // which are more entries than a node keeps behind a snapshot
		c.tool(current, "snapshot", "-addr", c.relays[leader].addr)
		c.start(b, id)
		c.awaitHealthy(current)
		if writer := c.page(id).Writer; writer != leader {
			return fmt.Errorf("%s has begun from a snapshot of %q; want one of %s", id, writer, leader)
		}
		return nil
	})
}

// awaitFormat waits until every member has applied the entry that raises the format.
func (c *cluster) awaitFormat(format uint64) {
	c.t.Helper()
	c.await(func() error {
		for _, member := range c.awaitHealthy(current).Members {
			if member.Status.AgreedFormat < format {
				return fmt.Errorf("%s is at format %d", member.ID, member.Status.AgreedFormat)
			}
		}
		return nil
	})
}

// wantNoWayBack checks that the release refuses the directory of id and leaves it
// as it is, and that the current code still runs on it.
func (c *cluster) wantNoWayBack(id string) {
	c.t.Helper()
	c.stop(id)
	before := fingerprint(c.t, c.dir(id))
	old := c.launch(released, id)
	harness.WaitFor(c.t, "the release to start or to refuse", func() bool {
		printed, _ := old.output()
		return printed > 0 || old.hasExited()
	})
	if printed, _ := old.output(); printed > 0 {
		c.t.Fatalf("the release has started on the directory of %s", id)
	}
	if refusal := old.log.String(); !strings.Contains(refusal, "unknown format version") {
		c.t.Errorf("the release does not say that the directory of %s is too new: %s", id, refusal)
	}
	if !maps.Equal(before, fingerprint(c.t, c.dir(id))) {
		c.t.Errorf("the release has changed the directory of %s", id)
	}
	c.start(current, id)
	c.awaitHealthy(current)
}
