package clustertest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// Cluster is a running cluster that belongs to one test.
//
// A method that cannot do its job ends the test with Fatal, and none waits for
// more than 30 seconds at a step. So call them from the test's goroutine. IDs,
// ClientConfig, OnFrame, OnRPC and Heal cannot fail, and may be called from any
// goroutine, as may Cut, Partition, Freeze and Thaw with IDs that exist.
type Cluster struct {
	t       testing.TB
	rig     *rig.Rig
	clients []*raftonce.Client
}

// Start starts a cluster, and waits until it has a leader.
//
// When the test ends, the nodes and the clients from [Cluster.Dial] are stopped,
// and the test fails if any term had two leaders, or Config.Invariant was broken.
// A test that has failed shows the last 400 lines of the cluster's log.
func Start(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	c.must(cfg.check())
	var err error
	c.rig, err = rig.New(cfg.rig(t.TempDir()))
	c.must(err)
	t.Cleanup(c.close)
	c.must(c.rig.StartAll())
	return c
}

func (c *Cluster) close() {
	log := c.rig.Log.Last(400) // before the shutdown fills it
	var closing sync.WaitGroup
	for _, client := range c.clients {
		closing.Go(func() { _ = client.Close() })
	}
	closing.Wait()
	for _, err := range []error{c.rig.Close(), c.rig.Journal.TwoLeaders(), c.rig.Journal.Broken()} {
		if err != nil {
			c.t.Errorf("clustertest: %v", err)
		}
	}
	if c.t.Failed() {
		c.t.Log(log)
	}
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("clustertest: %v", err)
	}
}

func (c *Cluster) mustExist(ids ...string) {
	c.t.Helper()
	for _, id := range ids {
		if !slices.Contains(c.rig.IDs(), id) {
			c.t.Fatalf("clustertest: there is no node %q; the cluster has %q", id, c.rig.IDs())
		}
	}
}

// IDs returns the IDs of all nodes, up or down, apart from those given.
func (c *Cluster) IDs(except ...string) []string {
	return slices.DeleteFunc(c.rig.IDs(), func(id string) bool { return slices.Contains(except, id) })
}

// Node returns a node that is up. A restart makes a new one.
func (c *Cluster) Node(id string) *raftonce.Node {
	c.t.Helper()
	c.mustExist(id)
	node, _ := c.rig.Local(id)
	if node == nil {
		c.t.Fatalf("clustertest: node %q is down", id)
	}
	return node
}

// Service returns the service of a node that is up. Look at its state only
// within that node's [raftonce.Node.ReadStale].
func (c *Cluster) Service(id string) raftonce.Service {
	c.t.Helper()
	c.Node(id)
	_, service := c.rig.Local(id)
	return service
}

// ClientConfig returns the configuration of a client that knows every node, and
// whose connections suffer the cluster's faults. host is any name but a node's:
// it stands for the client in [Cluster.Cut] and in a [Frame].
func (c *Cluster) ClientConfig(host string) raftonce.ClientConfig { return c.rig.ClientConfig(host) }

// Dial opens a session with [Cluster.ClientConfig]. It is closed when the test ends.
func (c *Cluster) Dial(host string) *raftonce.Client {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), tempo.Real.Patience)
	defer cancel()
	client, err := raftonce.Dial(ctx, c.ClientConfig(host))
	c.must(err)
	c.clients = append(c.clients, client)
	return client
}

// Leader waits for a leader, and returns its ID. It passes over a node that
// believes it leads, but is frozen or cut off from a quorum.
func (c *Cluster) Leader() string {
	c.t.Helper()
	id, err := c.rig.Leader()
	c.must(err)
	return id
}

// MakeLeader transfers the lead to a node, and waits until it has it.
func (c *Cluster) MakeLeader(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.MakeLeader(id))
}

// CheckReplicas waits until every node that is neither down nor frozen has
// applied all that is committed, and returns an error unless they are
// identical. If they replied or emitted differently, the error names the first
// such entry. Heal the network first, and let the load end.
func (c *Cluster) CheckReplicas() error { return c.rig.Compare() }
