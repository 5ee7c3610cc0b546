package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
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
		if m.Leads() {
			m.recordMoves()
		}
		select {
		case caller := <-m.callers.strangers:
			if err := m.checkNotCalledBack(caller); err != nil {
				return err
			}
			m.pause(m.round() / 8)
		case <-time.After(m.round()):
		case <-m.ctx.Done():
			return nil
		}
	}
}

// round is the time between the looks of keepInTouch.
func (m *Member) round() time.Duration { return min(m.RaftConfig.HeartbeatTimeout, time.Second) }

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
	m.callers.takeTwin()
	peers, _ := m.survey(m.ctx, m.Peers, nil)
	moved, _ := m.survey(m.ctx, elsewhere, nil)

	if addr := m.callers.takeTwin(); addr != "" && !m.inTouch() {
		return m.Disk.Blame(&twinError{m.ID, addr})
	}
	if err := m.checkLineage(peers, slices.ContainsFunc(slices.Concat(peers, moved), m.isFellow)); err != nil {
		return m.Disk.Blame(err)
	}
	return nil
}

// checkLineage returns an error if this node's peers show that its cluster is not the one to serve.
func (m *Member) checkLineage(peers []Profile, hasFellows bool) error {
	ours := m.Identity()
	if heir, found := m.heirAmong(peers); found {
		// Or old members that came back together would serve a history that was given up.
		return fmt.Errorf("its cluster has been restored or recovered on node %q, which may lack commands that this one has; "+
			"if that was a mistake, stop that node; to join it, %s", heir.ID, storage.Rejoin)
	}
	// A cluster that others have joined is the one that its operator has chosen.
	if i := slices.IndexFunc(peers, func(p Profile) bool { return areRivals(ours.Lineage, p.Lineage) }); i >= 0 && len(m.Members()) == 1 {
		return fmt.Errorf("it and node %q are of two clusters that were restored or recovered from the same one; "+
			"keep the one that you want, and on each member of the other, %s", peers[i].ID, storage.Rejoin)
	}
	// Peers may be out of date. That says nothing of a cluster whose members were last seen elsewhere.
	foreign := slices.DeleteFunc(slices.Clone(peers), func(p Profile) bool {
		member, known := m.find(p.ID)
		return (known && m.Address(member) != m.Peers[p.ID]) || p.Cluster == uuid.Nil || p.Cluster == ours.Cluster || slices.Contains(ours.Ancestors, p.Cluster) || areRivals(ours.Lineage, p.Lineage)
	})
	if len(foreign) > len(m.Peers)/2 && !hasFellows && time.Since(m.Raft.LastContact()) >= 2*m.RaftConfig.HeartbeatTimeout {
		return fmt.Errorf("it belongs to cluster %s, but most of Config.Peers are of another, such as node %q of %s; "+
			"check Dir and Peers, and only if this node is to join that cluster, %s", ours.Cluster, foreign[0].ID, foreign[0].Cluster, storage.Rejoin)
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
				if _, err := m.addServer(ctx, string(member.ID), addr); err != nil {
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
			_, err := m.addServer(ctx, string(holder.ID), "moved-"+string(holder.ID))
			return err
		}
	}
	return nil
}
