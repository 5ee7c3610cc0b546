package member

import (
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Profile is what a node tells others of itself.
type Profile struct {
	ID          string        `json:"id"`
	Addr        string        `json:"addr"`
	Incarnation uuid.UUID     `json:"incarnation"`
	Stage       storage.Stage `json:"stage"`
	storage.Lineage
	Peers          []string `json:"peers"` // the IDs in its config
	Format         uint64   `json:"format"`
	ServiceVersion uint64   `json:"service_version"`
	// AgreedFormat is the cluster's, as far as this node has applied the log. It is 0 from a node of the first release.
	AgreedFormat uint64 `json:"agreed_format,omitempty"`

	Term       uint64 `json:"term"`
	Leader     string `json:"leader,omitempty"`
	LeaderAddr string `json:"leader_addr,omitempty"`
	LastIndex  uint64 `json:"last_index"`
	Reached    uint64 `json:"reached"` // the last entry that it is done with, of any kind

	Process    uuid.UUID     `json:"process,omitzero"` // drawn at each start
	Stalls     health.Stalls `json:"stalls,omitempty"`
	Restoring  bool          `json:"restoring,omitempty"`
	Idle       bool          `json:"idle,omitempty"`       // it has reached raft's commit index, which starts at 0
	Candidates []string      `json:"candidates,omitempty"` // the voters that have lately asked for its vote, and that it reaches
}

// profile describes this node, but for its Candidates.
func (n *node) profile() Profile {
	identity := n.Self.Identity()
	p := Profile{
		ID: n.ID, Addr: n.Self.Addr(), Incarnation: identity.Incarnation, Stage: identity.Stage, Lineage: identity.Lineage,
		Peers: slices.Sorted(maps.Keys(n.Peers)), Format: wire.Format, ServiceVersion: n.ServiceVersion,
		Term: n.Raft.CurrentTerm(), LastIndex: n.Raft.LastIndex(), Reached: n.Health.Reached(),
		AgreedFormat: max(n.Machine.Progress().Versions.Format, 1),
		Process:      n.Self.process, Stalls: n.Health.Stalls(), Restoring: n.Machine.IsRestoring(),
	}
	p.Idle = p.Reached >= n.Raft.CommitIndex()
	if leader := n.Roster.Leader(); leader.ID != "" {
		p.Leader, p.LeaderAddr = string(leader.ID), n.Roster.Address(leader)
	}
	return p
}
