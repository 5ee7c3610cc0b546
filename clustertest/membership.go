package clustertest

// Wipe kills a node, and deletes its files. After [Cluster.Restart] it joins
// again under its old ID, provided that the other voters are a quorum.
func (c *Cluster) Wipe(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.Wipe(id))
}

// Add starts one more node, with an empty directory, and returns its ID: the
// lowest that is free. It does not wait for the node to join.
func (c *Cluster) Add() string {
	c.t.Helper()
	id, err := c.rig.Add()
	c.must(err)
	return id
}

// Remove takes a member out of the cluster, and then kills it and deletes its
// files. If it leads, it hands over first.
func (c *Cluster) Remove(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.Remove(id))
}

// AwaitReady waits until a node's [raftonce.Node.Ready] is nil. One that was
// wiped or added is a voter by then.
func (c *Cluster) AwaitReady(id string) {
	c.t.Helper()
	c.mustExist(id)
	c.must(c.rig.AwaitReady(id))
}
