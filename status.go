package raftonce

// Status is one node's view of itself and its cluster.
type Status struct {
	ID     string // empty for an attached node
	Leader string // the leader's ID, or empty if none is known
	Term   uint64

	// The rest is replicated state: it is equal on all nodes with equal Applied.

	Applied    uint64 // the index of the last entry that the state machine ran
	Sessions   int
	Names      int
	Keys       int
	Timers     int
	Events     int    // not yet collected by their subscribers
	Effects    int    // not yet known to be done
	Offers     int    // waiting to be delivered
	Commands   uint64 // run since the cluster was founded
	Duplicates uint64 // copies of commands that were dropped
	Failures   uint64 // errors from the service that had no caller to go to
}

// Status does not wait for the service, or for other nodes.
func (n *Node) Status() Status {
	_, leader := n.raft.LeaderWithID()
	p := n.machine.Progress()
	return Status{
		ID:         n.id,
		Leader:     string(leader),
		Term:       n.raft.CurrentTerm(),
		Applied:    p.Index,
		Sessions:   p.Sessions,
		Names:      p.Names,
		Timers:     p.Timers,
		Events:     p.Events,
		Effects:    p.Effects,
		Keys:       p.Keys,
		Offers:     p.Offers,
		Commands:   p.Commands,
		Duplicates: p.Duplicates,
		Failures:   p.Failures,
	}
}
