package raftapi

import (
	"slices"

	"github.com/hashicorp/raft"
)

// Replicates reports whether r, which may be nil, still leads term with that member.
func Replicates(r *raft.Raft, to raft.Server, term uint64) bool {
	if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term {
		return false
	}
	return slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(member raft.Server) bool {
		return member.ID == to.ID && member.Address == to.Address
	})
}
