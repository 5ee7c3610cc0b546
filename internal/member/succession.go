package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// handOverTimeout bounds how long a leader that is closing waits for a successor.
const handOverTimeout = 2 * time.Second

// hungWrite is how long a write takes before a transfer no longer waits for it.
const hungWrite = time.Second

// momentBehind is how many entries a follower that keeps up may not know to be committed.
const momentBehind = 8

// Succession passes the lead from this node to another. It is safe for concurrent use.
type Succession struct {
	*node

	mu         sync.Mutex
	candidates []string // see trackCandidates; replaced, never modified
}

// Transfer makes another voter the leader, and waits until this node follows it.
// With no id, it takes one whose service has caught up, or else the least behind.
func (s *Succession) Transfer(ctx context.Context, id string) error {
	if !s.Roster.Leads() {
		return raft.ErrNotLeader
	}
	if id == s.ID {
		return nil
	}
	to, err := s.successor(ctx, id)
	if err != nil {
		return err
	}
	term := s.Raft.CurrentTerm()
	if s.diskHangs() {
		err = s.network.Nominate(raft.ServerID(s.ID), to) // raft would take no request
	} else {
		err = raftapi.Await(ctx, s.Raft.LeadershipTransferToServer(to.ID, to.Address))
	}
	if err != nil {
		return ack.Unknown(err) // the successor may have been told to stand
	}
	// The successor may need this node's vote.
	for {
		switch leader := s.Roster.Leader().ID; {
		case leader == to.ID:
			return nil
		case leader != "" && (string(leader) != s.ID || s.Raft.CurrentTerm() != term):
			return fmt.Errorf("node %q won the election", leader)
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Succession) diskHangs() bool { return s.Health.Stalls()[health.Writing].Now >= hungWrite }

// successor asks, since raft would as soon pick a voter that is down.
func (s *Succession) successor(ctx context.Context, id string) (raft.Server, error) {
	candidates := s.Roster.voters()
	if id != "" {
		if candidates[id] == "" {
			return raft.Server{}, fmt.Errorf("node %q is not a voter", id)
		}
		candidates = map[string]string{id: candidates[id]}
	}
	last := s.Raft.LastIndex()
	fit := func(p Profile) bool { return s.couldLead(p) && p.LastIndex+health.MaxLag >= last }
	// A leader serves only when its service has caught up with its log.
	reached := s.Health.Reached()
	// While the disk hangs, raft brings nobody's log up to date, and only the longest is sure to win.
	hangs := s.diskHangs()
	profiles, missing := s.others.survey(ctx, candidates, anyOne(func(p Profile) bool {
		return fit(p) && p.Reached+momentBehind >= reached && (!hangs || p.LastIndex >= last)
	}))
	if profiles = slices.DeleteFunc(profiles, func(p Profile) bool { return !fit(p) }); len(profiles) == 0 {
		return raft.Server{}, errors.Join(errors.New("no such voter is up and has caught up"), missing)
	}
	best := slices.MaxFunc(profiles, func(a, b Profile) int {
		if hangs && a.LastIndex != b.LastIndex {
			return cmp.Compare(a.LastIndex, b.LastIndex)
		}
		return cmp.Compare(a.Reached, b.Reached)
	})
	return raft.Server{ID: raft.ServerID(best.ID), Address: raft.ServerAddress(best.Addr)}, nil
}

func (s *Succession) couldLead(p Profile) bool {
	return s.Self.sharesRaftWith(p) && p.Stage != storage.CatchingUp && p.Leader == s.ID && !p.Restoring && p.Stalls[health.Writing].Now < hungWrite
}

// HandOver gives up leadership, if this node has it, before the node closes.
func (s *Succession) HandOver() {
	if !s.Roster.Leads() || len(s.Roster.voters()) == 1 {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, handOverTimeout)
	defer cancel()
	if err := s.Transfer(ctx, ""); err != nil {
		s.Log.Warn("closing without a successor", "error", err)
	}
}

// StepAside is for a leader that cannot append, as after an interrupted transfer
// (hashicorp/raft#696). Raft would refuse another transfer, so this goes past it.
func (s *Succession) StepAside(ctx context.Context) error {
	if s.endTransfer(ctx) {
		return nil
	}
	to, err := s.successor(ctx, "")
	if err != nil {
		return err
	}
	return s.network.Nominate(raft.ServerID(s.ID), to)
}

// endTransfer reports whether raft takes entries again, once it has heard that the
// target of its transfer is down. If it lost the lead first, it might never take another.
func (s *Succession) endTransfer(ctx context.Context) bool {
	defer s.network.FailFast()()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for {
		err := raftapi.Await(ctx, s.Raft.Barrier(s.round()))
		if !errors.Is(err, raft.ErrLeadershipTransferInProgress) || !s.pause(10*time.Millisecond) {
			return err == nil
		}
	}
}
