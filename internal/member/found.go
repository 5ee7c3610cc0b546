package member

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
)

// discover finds out what a node with an empty disk is. Only if every peer is
// new can it be sure that there is no cluster yet, in which it has forgotten
// its votes.
func (j *joiner) discover() error {
	others, missing := j.others.survey(j.ctx, j.callers.contacts(), nil)
	if founded := slices.DeleteFunc(slices.Clone(others), func(p Profile) bool { return p.Cluster == uuid.Nil }); len(founded) > 0 {
		lineage, err := chooseCluster(founded)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(founded, func(p Profile) bool { return p.Cluster == lineage.Cluster && p.AgreedFormat >= segmentsFormat }) {
			j.moveLog()
		}
		return j.adopt(lineage)
	}
	if missing != nil {
		return fmt.Errorf("all peers must be up to found a cluster: %w", missing)
	}

	self := j.profile()
	all := append([]Profile{self}, others...)
	slices.SortFunc(all, func(a, b Profile) int { return strings.Compare(a.ID, b.ID) })
	var (
		lineage      storage.Lineage
		incarnations []byte
	)
	for _, p := range all {
		if !slices.Equal(p.Peers, self.Peers) {
			return fmt.Errorf("founders must agree on Config.Peers, but node %q has %q, and this node has %q", p.ID, p.Peers, self.Peers)
		}
		lineage.Founders = append(lineage.Founders, storage.Founder{ID: p.ID, Addr: p.Addr, Incarnation: p.Incarnation})
		incarnations = append(incarnations, p.Incarnation[:]...)
	}
	if !slices.ContainsFunc(all, func(p Profile) bool { return p.Format < segmentsFormat }) {
		j.moveLog()
	}
	lineage.Cluster = uuid.NewSHA1(uuid.Nil, incarnations)
	return j.adopt(lineage)
}

// adopt makes the node a founder if it is on the list, and else a newcomer.
func (j *joiner) adopt(lineage storage.Lineage) error {
	return j.Self.become(func(identity *storage.Identity) {
		identity.Lineage, identity.Stage = lineage, storage.Joining
		for _, founder := range lineage.Founders {
			if founder.ID == identity.ID && founder.Incarnation == identity.Incarnation {
				identity.Stage = storage.Founding
			}
		}
	})
}

// found stores the first configuration, which is the same on every founder.
func (j *joiner) found() error {
	identity := j.Self.Identity()
	var first raft.Configuration
	for _, founder := range identity.Founders {
		first.Servers = append(first.Servers, raft.Server{ID: raft.ServerID(founder.ID), Address: raft.ServerAddress(founder.Addr)})
	}
	if err := j.Disk.Bootstrap(j.ctx, j.Raft, first); err != nil {
		return err
	}
	j.Log.Info("founded a cluster", "cluster", identity.Cluster.String())
	return j.Self.become(func(identity *storage.Identity) { identity.Stage = storage.Member })
}

// hastenElection spares a new cluster, or one of a single voter, the timeout
// before its first election. A node that was disputed uses that time to hear of it again.
func (j *joiner) hastenElection() {
	voters := slices.DeleteFunc(j.Roster.Members(), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
	if len(voters) == 0 || string(voters[0].ID) != j.ID || j.Self.Identity().Disputed {
		return
	}
	leaderless := func() bool { return j.Raft.State() == raft.Follower && j.Raft.LastContact().IsZero() }
	for deadline := time.Now().Add(j.RaftConfig.HeartbeatTimeout / 2); leaderless(); {
		if len(voters) > 1 && (j.Raft.CurrentTerm() > 1 || time.Now().After(deadline)) {
			return
		}
		var (
			others  []Profile
			missing error
		)
		if len(voters) > 1 {
			others, missing = j.others.survey(j.ctx, j.Peers, nil)
		}
		busy := func(p Profile) bool { return p.Stage != storage.Member || p.Term > 1 || !j.Self.sharesRaftWith(p) }
		if missing == nil && !slices.ContainsFunc(others, busy) && leaderless() {
			j.network.Stand(raft.ServerID(j.ID))
			return
		}
		if !j.pause(5 * time.Millisecond) {
			return
		}
	}
}
