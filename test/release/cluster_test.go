package release

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
)

var ids = []string{"n1", "n2", "n3"}

// cluster is three nodes and their clients, each of either build.
type cluster struct {
	t       *testing.T
	root    string
	relays  map[string]*relay
	nodes   map[string]*process
	clients map[string]*process // by name
}

func startCluster(t *testing.T, b build) *cluster {
	t.Parallel()
	needBuilds(t)
	c := &cluster{t: t, root: t.TempDir(), relays: map[string]*relay{}, nodes: map[string]*process{}, clients: map[string]*process{}}
	for _, id := range ids {
		c.relays[id] = startRelay(t)
	}
	for _, id := range ids {
		c.start(b, id)
	}
	return c
}

func (c *cluster) dir(id string) string { return filepath.Join(c.root, id) }

func (c *cluster) addrs() string {
	var addrs []string
	for _, id := range ids {
		addrs = append(addrs, c.relays[id].addr)
	}
	return strings.Join(addrs, ",")
}

// launch runs a node that nobody can reach yet.
func (c *cluster) launch(b build, id string) *process {
	peers := map[string]string{}
	for id, r := range c.relays {
		peers[id] = r.addr
	}
	encoded, err := json.Marshal(peers)
	must(c.t, err)
	return b.start(c.t, "node", id, c.dir(id), string(encoded))
}

func (c *cluster) start(b build, id string) {
	c.t.Helper()
	c.nodes[id] = c.launch(b, id)
	addr := c.nodes[id].awaitLine(1)
	c.relays[id].target.Store(&addr)
}

func (c *cluster) stop(id string) {
	c.t.Helper()
	c.nodes[id].stop() // a leader must be within reach while it hands over
	c.relays[id].target.Store(nil)
}

func (c *cluster) kill(id string) {
	c.t.Helper()
	c.relays[id].target.Store(nil)
	c.nodes[id].kill()
}

// startClient starts one that has its build's name.
func (c *cluster) startClient(b build) {
	c.clients[b.name] = b.start(c.t, "client", b.name, c.addrs())
}

// awaitRounds waits until each client has begun and finished n rounds.
func (c *cluster) awaitRounds(n int) {
	c.t.Helper()
	for _, client := range c.clients {
		finished, _ := client.output()
		client.awaitLine(finished + 1 + n)
	}
}

// await polls until try returns nil.
func (c *cluster) await(try func() error) {
	c.t.Helper()
	for poll, deadline := time.Tick(50*time.Millisecond), time.Now().Add(harness.Patience); ; <-poll {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			c.t.Fatalf("gave up: %v", err)
		}
	}
}

// runTool returns what the tool of b prints. Unless args say otherwise, it names all members.
func (c *cluster) runTool(b build, args ...string) ([]byte, error) {
	if args[0] != "check" {
		args = append([]string{"-addr", c.addrs()}, args...)
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	return output(ctx, c.root, b.tool(), args...)
}

// tool repeats a command until it succeeds, since an election can make any fail.
func (c *cluster) tool(b build, args ...string) (stdout []byte) {
	c.t.Helper()
	c.await(func() (err error) {
		stdout, err = c.runTool(b, args...)
		return err
	})
	return stdout
}

func decode[T any](t *testing.T, encoded []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(encoded, &v); err != nil {
		t.Fatalf("%v in %q", err, encoded)
	}
	return v
}

// awaitHealthy waits, as the runbook does, until status finds no problem.
func (c *cluster) awaitHealthy(tool build) admin.Report {
	c.t.Helper()
	return decode[admin.Report](c.t, c.tool(tool, "status", "-json"))
}

// page is a node's report of its ledger. See program/ledger.go.
type page struct {
	Writer string
	State  struct {
		Last                  map[string]int
		OutOfTurn, TimersOwed int
		Checksum              uint32
	}
}

func (c *cluster) page(id string) page { return decode[page](c.t, []byte(c.nodes[id].ask())) }

// audit stops the clients, and waits until every replica has exactly what they were
// acked for, applied in one order.
func (c *cluster) audit(tool build) {
	c.t.Helper()
	const batch = 8 // commands in a client's round, beside the one with a key
	acked := map[string]int{}
	for name, client := range c.clients {
		client.stop()
		_, last := client.output()
		rounds, err := strconv.Atoi(last)
		must(c.t, err)
		acked[name], acked[name+"-keyed"] = batch*rounds, rounds
	}
	c.await(func() error {
		first := c.page(ids[0]).State
		if first.OutOfTurn != 0 || first.TimersOwed != 0 || !maps.Equal(first.Last, acked) {
			return fmt.Errorf("%s has %+v, and the clients have acks for %v", ids[0], first, acked)
		}
		for _, id := range ids[1:] {
			if other := c.page(id).State; !reflect.DeepEqual(other, first) {
				return fmt.Errorf("%s has %+v, and %s has %+v", ids[0], first, id, other)
			}
		}
		return nil
	})
	c.awaitHealthy(tool) // which compares the hashes of all replies and emissions
}
