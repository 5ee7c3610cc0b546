package clustertest_test

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

// marking notes the entry in which its service gets a command.
type marking struct {
	raftonce.Service
	cmd   string
	index *atomic.Uint64
}

func (m marking) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if string(cmd) == m.cmd {
		m.index.Store(c.Index())
	}
	return m.Service.Apply(c, cmd)
}

func TestReplicasThatDifferAreReportedWithTheFirstEntry(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		service func() raftonce.Service
		cmd     string
	}{
		"map order in a reply":  {func() raftonce.Service { return mapOrder{newSet()} }, "list"},
		"map order in an offer": {func() raftonce.Service { return mapOrder{newSet()} }, "tell"},
		"the wall clock":        {func() raftonce.Service { return wallClock{newSet()} }, "list"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var index atomic.Uint64
			c := clustertest.Start(t, of(func() raftonce.Service { return marking{test.service(), test.cmd, &index} }))
			client := c.Dial("billing")
			for i := range 40 {
				submit(t, client, strconv.Itoa(i))
			}
			identical(t, c) // although their snapshots have different bytes

			for _, cmd := range []string{test.cmd, "later", "still later"} {
				submit(t, client, cmd)
			}
			mentions(t, c.CheckReplicas(), fmt.Sprintf("replicas differ from entry %d on", index.Load()))
		})
	}
}

func TestStateThatDiffersInSilenceIsReported(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: func(id string) raftonce.Service { return vain{newSet(), id} }})
	submit(t, c.Dial("billing"), "a")
	mentions(t, c.CheckReplicas(), "replicas differ at entry", "not deeply equal")
}

func TestSnapshotThatForgetsAFieldIsReportedAfterARestart(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, quietlyForgetful())
	submit(t, c.Dial("billing"), "a")
	identical(t, c)
	follower := c.IDs(c.Leader())[0]
	c.Snapshot(follower)
	c.Restart(follower)
	mentions(t, c.CheckReplicas(), "replicas differ at entry", follower, `"1"`, `"0"`)
}

func TestNodeThatStoppedByItselfIsReported(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: func(id string) raftonce.Service {
		if id == "n3" {
			return fragile{newSet()}
		}
		return newSet()
	}})
	submit(t, c.Dial("billing"), "list")
	mentions(t, c.CheckReplicas(), "n3", "out of ink")
}
