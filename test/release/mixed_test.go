package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"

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

// echo replies as the program's ledger does, and keeps nothing.
type echo struct{}

func (echo) Apply(_ *raftonce.Context, cmd []byte) ([]byte, error) { return cmd, nil }
func (echo) Snapshot() (io.WriterTo, error)                        { return new(bytes.Buffer), nil }
func (echo) Restore(io.Reader) error                               { return nil }

func TestReadsAndReplaysWorkOrSayWhyNotBesideReleasedNodes(t *testing.T) {
	c := startCluster(t, released)
	c.awaitHealthy(current)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	peers := map[string]string{"n4": listener.Addr().String()}
	for id, r := range c.relays {
		peers[id] = r.addr
	}
	node, err := raftonce.Start(raftonce.Config{
		ID: "n4", Listener: listener, Dir: t.TempDir(), Peers: peers, Service: echo{}, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	defer func() { must(t, node.Close()) }()
	if err := node.Read(ctx, func() { t.Error("the read has run") }); err == nil || !strings.Contains(err.Error(), "upgrade it") {
		t.Fatalf("under a released leader, a read got the error %v", err)
	}

	c.tool(current, "transfer", "n4")
	must(t, node.Read(ctx, func() {}))
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	must(t, err)
	defer func() { must(t, client.Close()) }()
	for _, want := range []bool{false, true} {
		pending, err := client.SubmitAsync(ctx, []byte("stream 1"), raftonce.WithKey("key"))
		must(t, err)
		if _, err := pending.Wait(ctx); pending.Replayed() != want {
			t.Errorf("at format 1, Replayed is %t, with the error %v", !want, err)
		}
	}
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
