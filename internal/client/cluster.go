package client

import (
	"errors"

	"github.com/raftonce/raftonce/internal/wire"
)

var (
	errOtherCluster = errors.New("it is of another cluster")
	errDescendant   = errors.New("it is of a cluster that was restored from ours")
	errNoCluster    = errors.New("it has not joined a cluster yet")
)

// cluster is what a node's hello tells of the cluster that the node is in. The
// zero cluster stands for one that is not known.
type cluster struct {
	id [16]byte
	// attached is set for a raft of the user's own. Such clusters have no ID, so
	// they can be told from those that Start runs, but not from each other.
	attached bool
}

func clusterOf(hello wire.Hello) cluster {
	return cluster{id: hello.Cluster, attached: hello.ID == ""}
}

func (c cluster) known() bool { return c != cluster{} }

// check returns an error unless a node of the other cluster may speak for c. Any
// cluster may speak for one that is not known.
func (c cluster) check(other cluster) error {
	switch {
	case !other.known():
		return errNoCluster
	case c.known() && other != c:
		return errOtherCluster
	}
	return nil
}
