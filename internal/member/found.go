package member

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/future"
	"github.com/raftonce/raftonce/internal/storage"
)

// persevere repeats a step until it succeeds, and says now and then what is in
// its way. It fails only if the disk does.
func (m *Member) persevere(step func() error) error {
	const complainEvery = 5 * time.Second
	for start, complained := time.Now(), time.Now().Add(time.Second-complainEvery); ; {
		obstacle := step()
		if obstacle == nil || m.Disk.Err() != nil {
			return m.Disk.Err()
		}
		m.mu.Lock()
		m.obstacle = obstacle
		m.mu.Unlock()
		if time.Since(complained) >= complainEvery && m.ctx.Err() == nil {
			complained = time.Now()
			m.Log.Warn("not a member yet", "stage", string(m.Identity().Stage), "because", obstacle.Error())
		}
		if !m.pause(min(max(time.Since(start)/8, 5*time.Millisecond), 500*time.Millisecond)) {
			return nil
		}
	}
}

// pause returns false if the member stops meanwhile.
func (m *Member) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-m.ctx.Done():
		return false
	}
}

// discover finds out what a node with an empty disk is. Only if every peer is
// new can it be sure that there is no cluster yet, in which it has forgotten
// its votes.
func (m *Member) discover() error {
	others, missing := m.survey(m.ctx, m.contacts(), nil)
	if founded := slices.DeleteFunc(slices.Clone(others), func(p Profile) bool { return p.Cluster == uuid.Nil }); len(founded) > 0 {
		lineage, err := chooseCluster(founded)
		if err != nil {
			return err
		}
		return m.adopt(lineage)
	}
	if missing != nil {
		return fmt.Errorf("all peers must be up to found a cluster: %w", missing)
	}

	self := m.Profile()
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
	lineage.Cluster = uuid.NewSHA1(uuid.Nil, incarnations)
	return m.adopt(lineage)
}

// adopt makes the node a founder if it is on the list, and else a newcomer.
func (m *Member) adopt(lineage storage.Lineage) error {
	return m.become(func(identity *storage.Identity) {
		identity.Lineage, identity.Stage = lineage, storage.Joining
		for _, founder := range lineage.Founders {
			if founder.ID == identity.ID && founder.Incarnation == identity.Incarnation {
				identity.Stage = storage.Founding
			}
		}
	})
}

// found stores the first configuration, which is the same on every founder.
func (m *Member) found() error {
	identity := m.Identity()
	var first raft.Configuration
	for _, founder := range identity.Founders {
		first.Servers = append(first.Servers, raft.Server{ID: raft.ServerID(founder.ID), Address: raft.ServerAddress(founder.Addr)})
	}
	if m.Raft.LastIndex() == 0 {
		// Raft's own bootstrap refuses to go on after a crash between its two writes.
		if err := m.Disk.Stable.SetUint64([]byte("CurrentTerm"), 0); err != nil {
			return err
		}
		if err := future.Await(m.ctx, m.Raft.BootstrapCluster(first)); err != nil {
			return errors.Join(m.Disk.Blame(err), m.Disk.Err())
		}
	}
	m.Log.Info("founded a cluster", "cluster", identity.Cluster.String())
	return m.become(func(identity *storage.Identity) { identity.Stage = storage.Member })
}

// hastenElection spares a new cluster, or one of a single voter, the timeout
// before its first election. A node that was disputed uses that time to hear of it again.
func (m *Member) hastenElection() {
	voters := slices.DeleteFunc(m.Members(), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
	if len(voters) == 0 || string(voters[0].ID) != m.ID || m.Identity().Disputed {
		return
	}
	leaderless := func() bool { return m.Raft.State() == raft.Follower && m.Raft.LastContact().IsZero() }
	for deadline := time.Now().Add(m.RaftConfig.HeartbeatTimeout / 2); leaderless(); {
		if len(voters) > 1 && (m.Raft.CurrentTerm() > 1 || time.Now().After(deadline)) {
			return
		}
		var (
			others  []Profile
			missing error
		)
		if len(voters) > 1 {
			others, missing = m.survey(m.ctx, m.Peers, nil)
		}
		busy := func(p Profile) bool { return p.Stage != storage.Member || p.Term > 1 || !m.isFellow(p) }
		if missing == nil && !slices.ContainsFunc(others, busy) && leaderless() {
			m.network.Stand(raft.ServerID(m.ID))
			return
		}
		if !m.pause(5 * time.Millisecond) {
			return
		}
	}
}
