package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/ack"
	"github.com/raftonce/raftonce/internal/future"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/storage"
)

// handOverTimeout bounds how long a leader that is closing waits for a successor.
const handOverTimeout = 2 * time.Second

// hungWrite is how long a write takes before a transfer no longer waits for it.
const hungWrite = time.Second

// momentBehind is how many entries a follower that keeps up may not know to be committed.
const momentBehind = 8

// Transfer makes another voter the leader, and waits until this node follows it.
// With no id, it takes one whose service has caught up, or else the least behind.
func (m *Member) Transfer(ctx context.Context, id string) error {
	if !m.Leads() {
		return raft.ErrNotLeader
	}
	if id == m.ID {
		return nil
	}
	to, err := m.successor(ctx, id)
	if err != nil {
		return err
	}
	term := m.Raft.CurrentTerm()
	if m.Health.Stalls()[health.Writing].Now >= hungWrite {
		err = m.network.Nominate(raft.ServerID(m.ID), to) // raft would take no request
	} else {
		err = future.Await(ctx, m.Raft.LeadershipTransferToServer(to.ID, to.Address))
	}
	if err != nil {
		return ack.Unknown(err) // the successor may have been told to stand
	}
	// The successor may need this node's vote.
	for {
		switch leader := m.Leader().ID; {
		case leader == to.ID:
			return nil
		case leader != "" && (string(leader) != m.ID || m.Raft.CurrentTerm() != term):
			return fmt.Errorf("node %q won the election", leader)
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// successor asks, since raft would as soon pick a voter that is down.
func (m *Member) successor(ctx context.Context, id string) (raft.Server, error) {
	candidates := m.voters()
	if id != "" {
		if candidates[id] == "" {
			return raft.Server{}, fmt.Errorf("node %q is not a voter", id)
		}
		candidates = map[string]string{id: candidates[id]}
	}
	last := m.Raft.LastIndex()
	fit := func(p Profile) bool { return m.couldLead(p) && p.LastIndex+health.MaxLag >= last }
	// A leader serves only when its service has caught up with its log.
	reached := m.Health.Reached()
	profiles, missing := m.survey(ctx, candidates, anyOne(func(p Profile) bool { return fit(p) && p.Reached+momentBehind >= reached }))
	if profiles = slices.DeleteFunc(profiles, func(p Profile) bool { return !fit(p) }); len(profiles) == 0 {
		return raft.Server{}, errors.Join(errors.New("no such voter is up and has caught up"), missing)
	}
	best := slices.MaxFunc(profiles, func(a, b Profile) int { return cmp.Compare(a.Reached, b.Reached) })
	return raft.Server{ID: raft.ServerID(best.ID), Address: raft.ServerAddress(best.Addr)}, nil
}

func (m *Member) couldLead(p Profile) bool {
	return m.isFellow(p) && p.Stage != storage.CatchingUp && p.Leader == m.ID && !p.Restoring && p.Stalls[health.Writing].Now < hungWrite
}

// HandOver gives up leadership, if this node has it, before the node closes.
func (m *Member) HandOver() {
	if !m.Leads() || len(m.voters()) == 1 {
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, handOverTimeout)
	defer cancel()
	if err := m.Transfer(ctx, ""); err != nil {
		m.Log.Warn("closing without a successor", "error", err)
	}
}

// StepAside is for a leader that cannot append, as after an interrupted transfer
// (hashicorp/raft#696). Raft would refuse another transfer, so this goes past it.
func (m *Member) StepAside(ctx context.Context) error {
	if m.endTransfer(ctx) {
		return nil
	}
	to, err := m.successor(ctx, "")
	if err != nil {
		return err
	}
	return m.network.Nominate(raft.ServerID(m.ID), to)
}

// endTransfer reports whether raft takes entries again, once it has heard that the
// target of its transfer is down. If it lost the lead first, it might never take another.
func (m *Member) endTransfer(ctx context.Context) bool {
	defer m.network.FailFast()()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for {
		err := future.Await(ctx, m.Raft.Barrier(m.round()))
		if !errors.Is(err, raft.ErrLeadershipTransferInProgress) || !m.pause(10*time.Millisecond) {
			return err == nil
		}
	}
}
