package clustertest

import (
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

// Kill crashes a node, if it is up. Its connections break before it can say
// another word. Its files stay, and its address stays reserved: for the other
// nodes and for clients of [Cluster.ClientConfig], a dial fails with
// syscall.ECONNREFUSED.
func (c *Cluster) Kill(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.Kill(id))
}

// CutPower is [Cluster.Kill] for nodes that are up, all at one moment. Each also loses
// any part of what its log had not synced, so cut it while commands are in flight.
func (c *Cluster) CutPower(ids ...string) {
	c.t.Helper()
	c.mustExist(ids...)
	c.must(rig.CutPower(c.rig, ids...))
}

// FailLog makes every later write to the log of a node that is up fail with err, such
// as syscall.ENOSPC or syscall.EIO. The node stops by itself at the first: see
// [raftonce.Node.Err]. [Cluster.Restart] mends the disk.
func (c *Cluster) FailLog(id string, err error) {
	c.t.Helper()
	c.mustExist(id)
	if err == nil {
		c.t.Fatal("clustertest: FailLog needs an error for the writes to fail with")
	}
	c.must(rig.FailLog(c.rig, id, err))
}

// Stop closes a node, if it is up, with [raftonce.Node.Close]. After that it is
// down, as if killed.
func (c *Cluster) Stop(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.Stop(id))
}

// Restart starts a node again, with its files and a new service. If it is up,
// it is killed first. Restart waits neither for a leader nor for the node to
// catch up.
func (c *Cluster) Restart(id string) {
	c.t.Helper()
	c.Kill(id)
	c.must(c.rig.Start(id))
}

// Freeze makes a node silent to nodes and clients alike, with its sockets open,
// until it is thawed or killed. Its goroutines stall as they reach the network
// or the kit's logger, so it wakes in the role that it had.
func (c *Cluster) Freeze(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.Freeze(id, true))
}

// Thaw undoes [Cluster.Freeze].
func (c *Cluster) Thaw(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.Freeze(id, false))
}

// Partition cuts the given nodes off from all other nodes, both ways. Clients
// still reach both sides.
func (c *Cluster) Partition(ids ...string) {
	c.t.Helper()
	c.mustExist(ids...)
	c.must(c.rig.Cut(c.rig.Border(ids...)...))
}

// Cut stops the bytes that go from one host to another, each a node or a client.
// As with TCP, open connections fall silent in that direction, a new one cannot
// be made in either, and what was sent arrives after [Cluster.Heal]. Cuts add up,
// and outlast restarts.
func (c *Cluster) Cut(from, to string) {
	c.t.Helper()
	c.must(c.rig.Cut(network.Link{From: from, To: to}))
}

// Heal undoes every [Cluster.Partition] and [Cluster.Cut].
func (c *Cluster) Heal() {
	c.t.Helper()
	c.must(c.rig.Heal())
}

// Snapshot makes a node take a snapshot of what it has applied, and drop all of
// the log that this covers. A follower that is behind can then catch up from
// that node only by snapshot.
func (c *Cluster) Snapshot(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.Snapshot(id))
}
