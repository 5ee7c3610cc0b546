package member

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
)

// descendantAmong finds a peer whose cluster was restored or recovered from the given one.
func descendantAmong(peers []Profile, cluster uuid.UUID) (Profile, bool) {
	for _, p := range peers {
		if slices.Contains(p.Ancestors, cluster) {
			return p, true
		}
	}
	return Profile{}, false
}

// areRivals reports whether two clusters have an ancestor in common, and neither
// descends from the other. Only their operator knows which was given up.
func areRivals(a, b storage.Lineage) bool {
	shared := slices.ContainsFunc(a.Ancestors, func(ancestor uuid.UUID) bool { return slices.Contains(b.Ancestors, ancestor) })
	return shared && a.Cluster != b.Cluster && !slices.Contains(a.Ancestors, b.Cluster) && !slices.Contains(b.Ancestors, a.Cluster)
}

// chooseCluster returns the cluster that most of these nodes are of. One that another
// was restored or recovered from has been given up, and does not count.
func chooseCluster(peers []Profile) (storage.Lineage, error) {
	current := slices.DeleteFunc(slices.Clone(peers), func(p Profile) bool {
		return slices.ContainsFunc(peers, func(other Profile) bool { return slices.Contains(other.Ancestors, p.Cluster) })
	})
	count, nodes := map[uuid.UUID]int{}, []string{}
	for _, p := range current {
		if count[p.Cluster]++; count[p.Cluster] > len(current)/2 {
			return p.Lineage, nil
		}
		nodes = append(nodes, fmt.Sprintf("node %q at %s is of %s", p.ID, p.Addr, p.Cluster))
	}
	return storage.Lineage{}, fmt.Errorf("its peers are of different clusters, so check Config.Peers: %s", strings.Join(nodes, ", "))
}
