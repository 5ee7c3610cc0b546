package member

import (
	"slices"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
)

// heirAmong finds a peer whose cluster was restored or recovered from this node's.
func (m *Member) heirAmong(peers []Profile) (Profile, bool) {
	cluster := m.Identity().Cluster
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
