package test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// releases says which version each node runs from its next start. The default is 1.
type releases struct{ byNode sync.Map }

// start runs a list that replies with Context.Version.
func (r *releases) start(t *testing.T) *clustertest.Cluster {
	return startCluster(t, clustertest.Config{
		Service: func(string) raftonce.Service {
			return &list{then: func(c *raftonce.Context, _ string) ([]byte, error) { return fmt.Append(nil, "v", c.Version()), nil }}
		},
		Configure: func(c *raftonce.Config) {
			version, _ := r.byNode.LoadOrStore(c.ID, uint64(1))
			c.ServiceVersion = version.(uint64)
		},
	})
}

func (r *releases) deploy(c *clustertest.Cluster, id string, version uint64) {
	c.Stop(id)
	r.byNode.Store(id, version)
	c.Restart(id)
}

func awaitVersion(t *testing.T, client *raftonce.Client, want string) {
	t.Helper()
	harness.WaitFor(t, "the service to see "+want, func() bool {
		reply, err := client.Submit(bounded(t), []byte("probe"))
		must(t, err)
		return string(reply) == want
	})
}

func TestVersionRisesOnlyWhenTheLastMemberIsUpgraded(t *testing.T) {
	t.Parallel()
	var r releases
	c := r.start(t)
	client := c.Dial("client")
	awaitVersion(t, client, "v1")
	for _, id := range c.IDs("n3") {
		r.deploy(c, id, 2)
		awaitAllReady(t, c)
		c.MakeLeader(id)
		submit(t, client, "mixed", "v1")
	}
	c.Stop("n3")
	c.MakeLeader("n1")
	submit(t, client, "the old one is down", "v1")

	r.deploy(c, "n3", 2)
	awaitVersion(t, client, "v2")
	c.Restart("n2") // replays both versions
	must(t, c.CheckReplicas())
	for _, id := range c.IDs() {
		if got := c.Node(id).Status().ServiceVersion; got != 2 {
			t.Fatalf("%s has version %d in its status", id, got)
		}
	}
}

func TestNodeThatIsRolledBackPastTheClustersVersionStops(t *testing.T) {
	t.Parallel()
	var r releases
	for _, id := range []string{"n1", "n2", "n3"} {
		r.byNode.Store(id, uint64(2))
	}
	c := r.start(t)
	client := c.Dial("client")
	awaitVersion(t, client, "v2")

	c.Partition("n3") // so that it is still up when the test looks
	r.deploy(c, "n3", 1)
	old := c.Node("n3")
	c.Heal()
	harness.Receive(t, "the old node to stop", old.Done())
	wantMention(t, old.Err(), "service version 2", "Config.ServiceVersion is 1")
	submit(t, client, "x", "v2")

	c.Wipe("n3")
	c.Restart("n3")
	awaitNotReady(t, c.Node("n3"), "n3", "too old", "service version 2")
	r.deploy(c, "n3", 2)
	awaitReady(t, c.Node("n3"))
	must(t, c.CheckReplicas())
}
