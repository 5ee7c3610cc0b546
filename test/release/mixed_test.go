package release

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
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

	c.tool(user, "effects", "list")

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

func TestLinkToAReleasedClusterSaysThatThatMustBeUpgraded(t *testing.T) {
	c := startCluster(t, released)
	sender, err := raftonce.Start(raftonce.Config{
		ID: "sender", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: raftonce.Group(), Logger: slog.New(slog.DiscardHandler),
		Links: map[string]raftonce.ClientConfig{"out": {Name: "sender", Addrs: strings.Split(c.addrs(), ",")}},
	})
	must(t, err)
	defer func() { must(t, sender.Close()) }()
	c.await(func() error {
		if links := sender.Links(); len(links) == 0 || !strings.Contains(links[0].Problem, "upgrade it") {
			return fmt.Errorf("the links are %+v", links)
		}
		return nil
	})
}
