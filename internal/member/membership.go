package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

var errBehind = errors.New("it has not caught up yet")

func errNoMember(id string) error {
	return fmt.Errorf("node %q is not a member; add it, or start it with an empty directory", id)
}

// Membership changes who is a member, on the leader. It is safe for concurrent use.
type Membership struct {
	*node
	succession *Succession
	changing   chan struct{} // holds a token during a change
}

// change runs f on the leader, with no other change of ours under way.
func (m *Membership) change(ctx context.Context, f func() error) error {
	select {
	case m.changing <- struct{}{}:
		defer func() { <-m.changing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !m.Roster.Leads() {
		return raft.ErrNotLeader
	}
	return f()
}

func reconfigure(ctx context.Context, request func(timeout time.Duration) raft.IndexFuture) (index uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	return raftapi.ChangeMembers(ctx, request)
}

// addServer adds a member with no vote, or changes one's address and leaves its vote as it is.
func (m *Membership) addServer(ctx context.Context, id, addr string) (index uint64, err error) {
	return reconfigure(ctx, func(timeout time.Duration) raft.IndexFuture {
		return m.Raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(addr), 0, timeout)
	})
}

func (m *Membership) removeServer(ctx context.Context, id string) error {
	_, err := reconfigure(ctx, func(timeout time.Duration) raft.IndexFuture {
		return m.Raft.RemoveServer(raft.ServerID(id), 0, timeout)
	})
	return err
}

// vet returns the profile of a node that could be a member, as this node reaches it.
func (m *Membership) vet(ctx context.Context, id, addr string) (Profile, error) {
	p, err := m.others.profileOf(ctx, id, addr)
	_, known := m.Roster.find(id)
	switch agreed := m.Machine.Progress().Versions; {
	case err != nil:
		return p, fmt.Errorf("the leader cannot reach node %q at %q: %w", id, addr, err)
	case id == m.ID:
		return p, fmt.Errorf("the ID %q is the leader's", id)
	case p.Stage == storage.New:
		return p, fmt.Errorf("node %q has not found the cluster; with a member in its Config.Peers, it joins by itself", id)
	case p.Cluster != m.Self.Identity().Cluster:
		return p, fmt.Errorf("node %q is of another cluster; check the address, or give it an empty directory to join this one", id)
	case p.Format < agreed.Format || p.ServiceVersion < agreed.Service:
		return p, fmt.Errorf("node %q is too old for this cluster, which needs format %d and service version %d", id, agreed.Format, agreed.Service)
	case !known && len(m.Roster.Members()) >= wire.MaxMembers:
		return p, fmt.Errorf("the cluster has %d members already", wire.MaxMembers)
	}
	return p, nil
}

// admit adds a newcomer, with no vote. One that has a member's ID has lost its
// disk, so that member is removed first: its acks and votes are void.
func (m *Membership) admit(ctx context.Context, req request) (admission storage.Admission, err error) {
	err = m.change(ctx, func() error {
		p, err := m.vet(ctx, req.ID, req.Addr)
		if err != nil {
			return err
		}
		if p.Incarnation != req.Incarnation || p.Stage != storage.Joining {
			return fmt.Errorf("the node at %q is not the one that asks", req.Addr)
		}
		if old, known := m.Roster.find(req.ID); known {
			if addr := m.Roster.Address(old); addr != req.Addr {
				if other, err := m.others.profileOf(ctx, req.ID, addr); err == nil && other.Incarnation != p.Incarnation && m.Self.sharesRaftWith(other) {
					return fmt.Errorf("node %q is running at %q; stop it, or take another ID", req.ID, addr)
				}
			}
			if err := m.removeServer(ctx, req.ID); err != nil {
				return err
			}
		}
		m.Roster.forget(req.ID)
		index, err := m.addServer(ctx, req.ID, req.Addr)
		if err != nil {
			return err
		}
		admission = storage.Admission{Term: m.Raft.CurrentTerm(), Index: index}
		m.Log.Info("admitted a node", "id", req.ID, "addr", req.Addr)
		return nil
	})
	return admission, err
}

// promote gives a member its vote, if it has caught up: far behind, it could hold up
// commits for long. It returns nil once that is committed.
func (m *Membership) promote(ctx context.Context, id string) error {
	return m.change(ctx, func() error {
		member, known := m.Roster.find(id)
		if !known {
			return errNoMember(id)
		}
		if _, err := m.vetVoter(ctx, member); err != nil {
			return err
		}
		// This tells them which incarnation will vote, and they may know of a later one.
		_, _ = m.others.survey(ctx, m.Roster.voters(), nil)
		p, err := m.vetVoter(ctx, member)
		if err != nil {
			return err
		}
		_, err = reconfigure(ctx, func(timeout time.Duration) raft.IndexFuture {
			return m.Raft.AddVoter(member.ID, raft.ServerAddress(p.Addr), 0, timeout)
		})
		return err
	})
}

// vetVoter is vet for a member that is to vote.
func (m *Membership) vetVoter(ctx context.Context, member raft.Server) (Profile, error) {
	last := m.Raft.LastIndex()
	p, err := m.vet(ctx, string(member.ID), m.Roster.Address(member))
	if err == nil && ((p.Stage != storage.CaughtUp && p.Stage != storage.Member) || p.LastIndex+health.MaxLag < last) {
		err = fmt.Errorf("node %q has entry %d of %d: %w", member.ID, p.LastIndex, last, errBehind)
	}
	return p, err
}

// Add makes a running node a voter, once it has caught up. It is for a node that
// was removed and still has its data; one with an empty disk joins by itself.
func (m *Membership) Add(ctx context.Context, id, addr string, behind func(error)) error {
	err := m.change(ctx, func() error {
		p, err := m.vet(ctx, id, addr)
		if _, known := m.Roster.find(id); err != nil || known || !speaksRaft(p.Stage) {
			return err
		}
		_, err = m.addServer(ctx, id, addr)
		return err
	})
	for err == nil {
		if err = m.promote(ctx, id); !errors.Is(err, errBehind) {
			break
		}
		behind(err)
		select {
		case <-time.After(200 * time.Millisecond):
			err = nil
		case <-ctx.Done():
		}
	}
	return err
}

// Remove takes a member out of the cluster. If that is this node, it hands over,
// and returns raft.ErrNotLeader: ask the next leader.
func (m *Membership) Remove(ctx context.Context, id string) error {
	return m.change(ctx, func() error {
		if _, known := m.Roster.find(id); !known {
			return fmt.Errorf("node %q is not a member", id)
		}
		if err := m.checkQuorumWithout(ctx, id); err != nil {
			return err
		}
		if id == m.ID {
			return errors.Join(raft.ErrNotLeader, m.succession.Transfer(ctx, ""))
		}
		return m.removeServer(ctx, id)
	})
}

// checkQuorumWithout refuses a removal that would stop the cluster: a
// configuration takes effect before it commits, and cannot be taken back.
func (m *Membership) checkQuorumWithout(ctx context.Context, id string) error {
	voters := m.Roster.voters()
	delete(voters, id)
	if len(voters) == 0 {
		return fmt.Errorf("node %q is the only voter", id)
	}
	if answering, missing := m.countUp(ctx, voters); answering <= len(voters)/2 {
		return errors.Join(fmt.Errorf("without node %q, only %d of %d voters would be up, which is no quorum", id, answering, len(voters)), missing)
	}
	return nil
}

// countUp returns how many of these members answer, and why the rest do not.
func (n *node) countUp(ctx context.Context, members map[string]string) (answering int, missing error) {
	up, missing := n.others.survey(ctx, members, nil)
	answering = len(slices.DeleteFunc(up, func(p Profile) bool { return !n.Self.sharesRaftWith(p) }))
	if _, listed := members[n.ID]; listed {
		answering++
	}
	return answering, missing
}

// recordMoves puts the addresses that members have given into the configuration.
func (m *Membership) recordMoves() {
	ctx, cancel := context.WithTimeout(m.ctx, changeTimeout)
	defer cancel()
	err := m.change(ctx, func() error {
		for _, member := range m.Roster.Members() {
			if addr := m.Roster.Address(member); addr != string(member.Address) {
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
func (m *Membership) vacate(ctx context.Context, addr string) error {
	for _, holder := range m.Roster.Members() {
		if string(holder.Address) == addr && m.Roster.Address(holder) != addr {
			_, err := m.addServer(ctx, string(holder.ID), "moved-"+string(holder.ID))
			return err
		}
	}
	return nil
}
