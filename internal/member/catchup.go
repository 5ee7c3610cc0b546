package member

import (
	"errors"
	"fmt"
	"slices"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// catchUp opens the gate once no earlier disk of this ID can count any more, and this one has all that such a disk may have acked.
func (j *joiner) catchUp() error {
	if behind := j.checkCaughtUp(); behind != nil {
		if !j.Roster.inTouch() {
			_, _ = j.others.survey(j.ctx, j.Peers, nil) // tells them where this node is now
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
	if _, listed := j.Roster.find(j.ID); !listed {
		return errors.New("it has been removed; add it, or start it with an empty directory")
	}
	if j.goal == nil {
		goal, err := j.makeKnown()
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

// makeKnown has the leader and most of the other voters store this node's admission, so that the rest are no quorum
// with an earlier disk. That disk may have been counted until now, so it returns the leader's term and last index.
func (j *joiner) makeKnown() (raftapi.Position, error) {
	voters := j.Roster.voters()
	if delete(voters, j.ID); len(voters) == 0 { // the program has changed raft's members itself
		return raftapi.Position{}, nil
	}
	profiles, missing := j.others.survey(j.ctx, voters, func(some []Profile) bool {
		_, found := j.leaderOfMost(some, len(voters))
		return found
	})
	leader, found := j.leaderOfMost(profiles, len(voters))
	if !found {
		for id := range voters {
			if !slices.ContainsFunc(profiles, func(p Profile) bool { return p.ID == id }) {
				j.Roster.forget(id) // it may have moved since it last called, and then the configuration knows better
			}
		}
		return raftapi.Position{}, errors.Join(errors.New("it must reach the leader, and most of the voters"), missing)
	}
	return raftapi.Position{Term: leader.Term, Index: leader.LastIndex}, nil
}

// leaderOfMost finds a leader that was not deposed when these answered, since most of the voters knew of no later term.
func (j *joiner) leaderOfMost(profiles []Profile, voters int) (_ Profile, found bool) {
	members := slices.DeleteFunc(slices.Clone(profiles), func(p Profile) bool { return !j.Self.sharesRaftWith(p) })
	for _, p := range members {
		noLater := slices.DeleteFunc(slices.Clone(members), func(other Profile) bool { return other.Term > p.Term })
		if p.Leader == p.ID && len(noLater) > voters/2 {
			return p, true
		}
	}
	return Profile{}, false
}
