package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// catchUp opens the gate once no earlier disk of this ID can count any more, and this one has all that such a disk may have acked.
func (j *joiner) catchUp() error {
	if behind := j.checkCaughtUp(); behind != nil {
		if !j.Roster.inTouch() {
			// These tell them where this node is now. The leader may have moved too.
			_, _ = j.others.survey(j.ctx, j.Peers, nil)
			_, _ = j.askLeader(opProfile)
		}
		return behind
	}
	if err := j.Self.become(func(identity *storage.Identity) { identity.Stage = storage.CaughtUp }); err != nil {
		return err
	}
	j.network.gate.set(true, j.Self.Identity().Admission.Term)
	return j.setTimeouts(j.RaftConfig.HeartbeatTimeout, j.RaftConfig.ElectionTimeout)
}

func (j *joiner) checkCaughtUp() error {
	if applied, admission := j.Raft.AppliedIndex(), j.Self.Identity().Admission.Index; applied < admission {
		return fmt.Errorf("catching up: it has entry %d of at least %d", applied, admission)
	}
	if j.goal == nil {
		goal, err := j.askForGoal()
		if err != nil {
			return err
		}
		j.goal = &goal
	}
	// The goal need not be committed, since that may take this node's vote. If it never is, a later term passes it.
	if own := raftapi.LastPosition(j.Raft); own.Compare(*j.goal) < 0 {
		return fmt.Errorf("catching up: it has entry %d of term %d, and needs %d of term %d", own.Index, own.Term, j.goal.Index, j.goal.Term)
	}
	return nil
}

// askForGoal has the leader introduce this node, and returns how far its log must reach.
func (j *joiner) askForGoal() (raftapi.Position, error) {
	a, err := j.askLeader(opIntroduce)
	switch voters := j.Roster.voters(); {
	case a.Position != nil:
		return *a.Position, nil
	case strings.HasPrefix(a.Error, unknownRequest) && a.Profile.Leader == a.Profile.ID: // of the first release
		return raftapi.Position{Term: a.Profile.Term, Index: a.Profile.LastIndex}, nil
	case len(voters) == 1 && voters[j.ID] != "": // the program has changed raft's members itself, and no other can lead
		return raftapi.Position{}, nil
	}
	return raftapi.Position{}, cmp.Or(err, errors.New("the leader's answer has no position"))
}

// introduce has most of the voters store a newcomer's admission, which this node has stored, so that the rest are no
// quorum with an earlier disk of its ID. That disk may have been counted until now, so it returns this leader's term and last index.
func (m *Membership) introduce(ctx context.Context, id string) (*raftapi.Position, error) {
	term := m.Raft.CurrentTerm()
	if !m.Roster.Leads() {
		return nil, raft.ErrNotLeader
	}
	if _, known := m.Roster.find(id); !known {
		return nil, errNoMember(id)
	}
	voters := m.Roster.voters()
	delete(voters, id)
	// With other news, this one might not fit, or a voter that has it might hang as it stores the rest.
	others, missing := m.others.askAll(ctx, voters, request{Op: opProfile, Successors: map[string]uint64{id: m.admissions.known()[id]}}, nil)
	// One that knows of a later term may have helped to elect another leader.
	others = slices.DeleteFunc(others, func(p Profile) bool { return !m.Self.sharesRaftWith(p) || p.Term > term })
	told := len(others)
	if _, votes := voters[m.ID]; votes {
		told++
	}
	if told <= len(voters)/2 {
		return nil, errors.Join(fmt.Errorf("most of the voters must hear of node %q, and only %d of %d have", id, told, len(voters)), missing)
	}
	goal := raftapi.Position{Term: term, Index: m.Raft.LastIndex()}
	if !m.Roster.Leads() || m.Raft.CurrentTerm() != term {
		return nil, raft.ErrNotLeader
	}
	return &goal, nil
}
