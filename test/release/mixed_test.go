package release

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/backup"
)

func TestReleasedClientAndToolWorkOnCurrentNodes(t *testing.T) { useAcrossBuilds(t, released, current) }

func TestCurrentClientAndToolWorkOnReleasedNodes(t *testing.T) { useAcrossBuilds(t, current, released) }

// useAcrossBuilds runs the client and the tool of one build on the nodes of the other.
func useAcrossBuilds(t *testing.T, user, nodes build) {
	c := startCluster(t, nodes)
	c.startClient(user)
	c.awaitRounds(3)

	leader := c.awaitHealthy(user).Leader
	c.kill(leader)
	c.awaitRounds(3)
	c.start(nodes, leader)
	c.awaitHealthy(user)
	if said := c.tool(user, "transfer", leader); string(said) != leader+" leads\n" {
		t.Errorf("transfer says %q", said)
	}
	c.awaitRounds(3)

	listsName := func() bool {
		sessions := decode[[]admin.Session](t, c.tool(user, "sessions", "list", "-json"))
		return slices.ContainsFunc(sessions, func(s admin.Session) bool { return s.Name == user.name && len(s.Cursor) > 0 })
	}
	if !listsName() {
		t.Error("the client's name and cursor are not listed")
	}

	taken := c.tool(user, "backup", "saved", "-yes", "-json")
	if decode[backup.Summary](t, taken).Commands == 0 {
		t.Errorf("the backup has no commands: %s", taken)
	}
	if checked := c.tool(user, "check", "saved", "-json"); !bytes.Equal(checked, taken) {
		t.Errorf("took %s, and checked %s", taken, checked)
	}
	c.tool(nodes, "check", "saved")

	c.audit(user)
	c.await(func() error {
		if _, err := c.runTool(user, "sessions", "delete-name", user.name, "-yes"); listsName() {
			return errors.Join(errors.New("the name is still there"), err)
		}
		return nil
	})
}
