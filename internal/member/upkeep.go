package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/future"
)

// keepInTouch lets addresses change. It returns an error if the node finds itself
// replaced, or among the members of another cluster.
func (m *Member) keepInTouch() error {
	for wasInTouch := false; ; {
		// Once more when it is back in touch, to hear of successors that it has missed.
		inTouch := m.inTouch()
		if !inTouch || !wasInTouch {
			if err := m.announce(); err != nil {
				return err
			}
		}
		if wasInTouch = inTouch; m.replaced() {
			return m.Disk.Blame(errReplaced(m.ID))
		}
		if m.Raft.State() == raft.Leader {
			m.recordMoves()
		}
		if !m.pause(min(m.RaftConfig.HeartbeatTimeout, time.Second)) {
			return nil
		}
	}
}

// inTouch reports whether this node leads, or has just heard from one that does.
func (m *Member) inTouch() bool {
	return m.Raft.State() == raft.Leader || time.Since(m.Raft.LastContact()) < 2*m.RaftConfig.HeartbeatTimeout
}

// announce shakes hands at every address that this node knows, which tells each
// side where the other is.
func (m *Member) announce() error {
	elsewhere := map[string]string{}
	for _, member := range m.Members() {
		if addr := m.Address(member); addr != m.Peers[string(member.ID)] {
			elsewhere[string(member.ID)] = addr
		}
	}
	peers, _ := m.survey(m.ctx, m.Peers, nil)
	_, _ = m.survey(m.ctx, elsewhere, nil)

	ours := m.Identity()
	if heir, found := m.heirAmong(peers); found {
		// Or old members that came back together would serve a history that was given up.
		return m.Disk.Blame(fmt.Errorf("its cluster has been restored or recovered on node %q; "+
			"to join that one, start with an empty directory", heir.ID))
	}
	if i := slices.IndexFunc(peers, func(p Profile) bool { return areRivals(ours.Lineage, p.Lineage) }); i >= 0 {
		return m.Disk.Blame(fmt.Errorf("it and node %q are of two clusters that were restored or recovered from the same one; "+
			"keep the one that you want, and start the members of the other with empty directories", peers[i].ID))
	}
	foreign := slices.DeleteFunc(peers, func(p Profile) bool {
		return p.Cluster == uuid.Nil || p.Cluster == ours.Cluster || slices.Contains(ours.Ancestors, p.Cluster)
	})
	if len(foreign) > len(m.Peers)/2 {
		return m.Disk.Blame(fmt.Errorf("it belongs to cluster %s, but most of Config.Peers are of another, such as node %q of %s; "+
			"to join them, start with an empty directory", ours.Cluster, foreign[0].ID, foreign[0].Cluster))
	}
	return nil
}

// recordMoves puts the addresses that members have given into the configuration.
func (m *Member) recordMoves() {
	ctx, cancel := context.WithTimeout(m.ctx, changeTimeout)
	defer cancel()
	err := m.change(ctx, func() error {
		for _, member := range m.Members() {
			if addr := m.Address(member); addr != string(member.Address) {
				m.Log.Info("a member has moved", "id", string(member.ID), "addr", addr)
				if err := m.vacate(ctx, addr); err != nil {
					return err
				}
				if err := m.readdress(ctx, member.ID, addr); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil && m.ctx.Err() == nil && !errors.Is(err, raft.ErrNotLeader) {
		m.Log.Warn("cannot record a member's new address", "error", err)
	}
}

// vacate takes an address from a member that has moved away from it. Raft lets no
// two share one, so members that swap addresses could not be recorded one by one.
func (m *Member) vacate(ctx context.Context, addr string) error {
	for _, holder := range m.Members() {
		if string(holder.Address) == addr && m.Address(holder) != addr {
			return m.readdress(ctx, holder.ID, "moved-"+string(holder.ID))
		}
	}
	return nil
}

// readdress changes a member's address, and leaves its vote as it is.
func (m *Member) readdress(ctx context.Context, id raft.ServerID, addr string) error {
	return future.Await(ctx, m.Raft.AddNonvoter(id, raft.ServerAddress(addr), 0, changeTimeout))
}
