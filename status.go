package raftonce

import "github.com/google/uuid"

// Status is one node's view of itself and its cluster.
type Status struct {
	ID     string // empty for an attached node
	Leader string // the leader's ID, or empty if none is known
	Term   uint64

	// Cluster identifies the cluster, and changes with a restore or a recovery. It
	// is empty for an attached node, and for one that has not found its cluster.
	Cluster string
	// SnapshotBytes is the size of the newest snapshot, and 0 for a node from [Attach].
	SnapshotBytes int64
	// DivergedAt, if not 0, is an index by which this replica had replied or
	// emitted differently from the leader's.
	DivergedAt uint64

	// The rest is replicated state: it is equal on all nodes with equal Applied.

	Applied        uint64 // the index of the last entry of ours that the state machine ran
	Hash           uint64 // of every reply and emission so far
	ServiceVersion uint64 // the lowest among the members
	Sessions       int
	Names          int
	Keys           int
	Timers         int
	Events         int    // not yet collected by their subscribers
	Effects        int    // not yet known to be done, in lanes too
	Lanes          int    // in which effects wait
	Offers         int    // waiting to be delivered
	Commands       uint64 // run since the cluster was founded
	Duplicates     uint64 // copies of commands that were dropped
	Expiries       uint64 // of sessions
	Failures       uint64 // errors from the service that had no caller to go to
}

// Status does not wait for the service, or for other nodes.
func (n *Node) Status() Status {
	p := n.machine.Progress()
	status := Status{
		ID:             n.id,
		Leader:         string(n.cluster.Leader().ID),
		Term:           n.raft.CurrentTerm(),
		SnapshotBytes:  n.cluster.snapshotBytes(),
		Applied:        p.Index,
		DivergedAt:     n.machine.Diverged(),
		Hash:           p.Hash,
		ServiceVersion: p.Versions.Service,
		Expiries:       p.Expiries,
		Sessions:       p.Sessions,
		Names:          p.Names,
		Timers:         p.Timers,
		Events:         p.Events,
		Effects:        p.Effects,
		Lanes:          p.Lanes,
		Keys:           p.Keys,
		Offers:         p.Offers,
		Commands:       p.Commands,
		Duplicates:     p.Duplicates,
		Failures:       p.Failures,
	}
	if cluster := uuid.UUID(n.cluster.ID()); cluster != uuid.Nil {
		status.Cluster = cluster.String()
	}
	return status
}
