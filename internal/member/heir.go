package member

import "slices"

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
