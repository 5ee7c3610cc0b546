package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
)

// upkeep keeps a member in touch with its cluster, and stops one that must not be part of it.
type upkeep struct {
	*node
	callers    *callers
	membership *Membership
}

// checkNoTwin looks for a twin as this node starts, and lets it speak raft if there is none. It
// asks at this node's own addresses, and it asks the members: a name can lead here while
// their connections still lead to the other.
func (u *upkeep) checkNoTwin() error {
	if self, member := u.Roster.find(u.ID); member {
		ctx, cancel := context.WithTimeout(u.ctx, u.round())
		defer cancel()
		var asking sync.WaitGroup
		for _, addr := range slices.Compact([]string{string(self.Address), u.Self.Addr()}) {
			asking.Go(func() {
				if p, err := u.others.profileOf(ctx, u.ID, addr); err == nil && p.Incarnation == u.Self.Identity().Incarnation && p.Process != u.Self.process {
					u.others.noteTwin(addr)
				}
			})
		}
		for _, other := range u.Roster.Members() {
			if other.ID != self.ID {
				asking.Go(func() {
					_, _ = u.others.ask(ctx, string(other.ID), u.Roster.Address(other), request{Op: opProfile, Starting: true})
				})
			}
		}
		asking.Wait()
	}
	if addr := u.others.takeTwin(); addr != "" {
		return u.Disk.Blame(&twinError{u.ID, addr})
	}
	close(u.others.unique)
	return nil
}

// keepInTouch lets addresses change. It returns an error if the node finds itself
// replaced, or among the members of another cluster.
func (u *upkeep) keepInTouch() error {
	for wasInTouch := false; ; {
		// Once more when it is back in touch, to hear of successors that it has missed.
		inTouch := u.Roster.inTouch()
		if !inTouch || !wasInTouch {
			if err := u.announce(); err != nil {
				return err
			}
		}
		wasInTouch = inTouch
		if err := u.admissions.checkOwn(); err != nil {
			return u.Disk.Blame(err)
		}
		if u.Roster.Leads() {
			u.membership.recordMoves()
		}
		select {
		case caller := <-u.callers.strangers:
			if err := u.callers.checkNotCalledBack(caller); err != nil {
				return err
			}
			u.pause(u.round() / 8)
		case <-time.After(u.round()):
		case <-u.ctx.Done():
			return nil
		}
	}
}

// announce shakes hands at every address that this node knows, which tells each
// side where the other is.
func (u *upkeep) announce() error {
	elsewhere := map[string]string{}
	for _, member := range u.Roster.Members() {
		if addr := u.Roster.Address(member); addr != u.Peers[string(member.ID)] {
			elsewhere[string(member.ID)] = addr
		}
	}
	u.others.takeTwin()
	peers, _ := u.others.survey(u.ctx, u.Peers, nil)
	moved, _ := u.others.survey(u.ctx, elsewhere, nil)

	if addr := u.others.takeTwin(); addr != "" && !u.Roster.inTouch() {
		return u.Disk.Blame(&twinError{u.ID, addr})
	}
	if err := u.checkLineage(peers, slices.ContainsFunc(slices.Concat(peers, moved), u.Self.sharesRaftWith)); err != nil {
		return u.Disk.Blame(err)
	}
	return nil
}

// checkLineage returns an error if this node's peers show that its cluster is not the one to serve.
func (u *upkeep) checkLineage(peers []Profile, hasMembersUp bool) error {
	ours := u.Self.Identity()
	if descendant, found := descendantAmong(peers, u.Self.Identity().Cluster); found {
		// Or old members that came back together would serve a history that was given up.
		return fmt.Errorf("its cluster has been restored or recovered on node %q, which may lack commands that this one has; "+
			"if that was a mistake, stop that node; to join it, %s", descendant.ID, storage.Rejoin)
	}
	// A cluster that others have joined is the one that its operator has chosen.
	if i := slices.IndexFunc(peers, func(p Profile) bool { return areRivals(ours.Lineage, p.Lineage) }); i >= 0 && len(u.Roster.Members()) == 1 {
		return fmt.Errorf("it and node %q are of two clusters that were restored or recovered from the same one; "+
			"keep the one that you want, and on each member of the other, %s", peers[i].ID, storage.Rejoin)
	}
	// Peers may be out of date. That says nothing of a cluster whose members were last seen elsewhere.
	foreign := slices.DeleteFunc(slices.Clone(peers), func(p Profile) bool {
		member, known := u.Roster.find(p.ID)
		return (known && u.Roster.Address(member) != u.Peers[p.ID]) || p.Cluster == uuid.Nil || p.Cluster == ours.Cluster || slices.Contains(ours.Ancestors, p.Cluster) || areRivals(ours.Lineage, p.Lineage)
	})
	if len(foreign) > len(u.Peers)/2 && !hasMembersUp && time.Since(u.Raft.LastContact()) >= 2*u.RaftConfig.HeartbeatTimeout {
		return fmt.Errorf("it belongs to cluster %s, but most of Config.Peers are of another, such as node %q of %s; "+
			"check Dir and Peers, and only if this node is to join that cluster, %s", ours.Cluster, foreign[0].ID, foreign[0].Cluster, storage.Rejoin)
	}
	return nil
}

var errUncommitted = errors.New("its state is from a Raft().Restore that was never committed, as the leader was deposed meanwhile; " +
	"the cluster has gone on without it, so " + storage.Rejoin + " to rejoin")

// watchForRefutal returns an error once the guard lets nothing apply on this node any more.
func (u *upkeep) watchForRefutal() error {
	for u.tick(u.round() / 4) {
		if u.Health.Refuted() {
			return u.Disk.Blame(errUncommitted)
		}
	}
	return nil
}
