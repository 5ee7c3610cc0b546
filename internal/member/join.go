package member

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// never is the election timeout of a node that is catching up. The gate stops
// its requests for votes, but in an old configuration of one it would need none.
const never = 100_000 * time.Hour

// askLeader finds the leader through its contacts and the members that the node
// knows, and sends it a request.
func (j *joiner) askLeader(op string) (answer, error) {
	cluster := j.Self.Identity().Cluster
	knowsLeader := func(p Profile) bool { return p.Cluster == cluster && p.Leader != "" && p.Leader != j.ID }
	if self := j.profile(); knowsLeader(self) {
		if a, err := j.others.ask(j.ctx, self.Leader, self.LeaderAddr, request{Op: op}); err == nil || a.Profile.Leader == self.Leader {
			return a, err
		}
	}
	others, err := j.others.survey(j.ctx, j.callers.contacts(), anyOne(knowsLeader))
	for _, p := range others {
		if knowsLeader(p) {
			return j.others.ask(j.ctx, p.Leader, p.LeaderAddr, request{Op: op})
		}
	}
	return answer{}, errors.Join(errors.New("no peer knows of a leader"), err)
}

// join has the leader add this node, with no vote.
func (j *joiner) join() error {
	a, err := j.askLeader(opAdmit)
	if err != nil {
		// It has no data yet, so it is free to leave a cluster that was given up.
		peers, _ := j.others.survey(j.ctx, j.Peers, nil)
		if descendant, found := descendantAmong(peers, j.Self.Identity().Cluster); found {
			return j.adopt(descendant.Lineage)
		}
		return err
	}
	if err := j.setTimeouts(never, never); err != nil {
		return err
	}
	j.network.gate.set(false, a.Admission.Term)
	j.Log.Info("admitted to the cluster; catching up", "index", a.Admission.Index)
	return j.Self.become(func(identity *storage.Identity) {
		identity.Stage, identity.Admission = storage.CatchingUp, a.Admission
	})
}

// catchUp opens the gate once no earlier disk of this ID can count any more, and this one has all that such a disk may have acked.
func (j *joiner) catchUp() (err error) {
	admission := j.Self.Identity().Admission
	if j.Raft.AppliedIndex() >= admission.Index && j.goal.Term < j.Raft.CurrentTerm() { // a later leader's log may be shorter
		if j.goal, err = j.makeKnown(); err != nil {
			return err
		}
	}
	if applied, goal := j.Raft.AppliedIndex(), max(admission.Index, j.goal.Index); applied < goal || j.goal.Term == 0 {
		if !j.Roster.inTouch() {
			_, _ = j.others.survey(j.ctx, j.Peers, nil) // tells them where this node is now
		}
		return fmt.Errorf("catching up: it has entry %d of at least %d", applied, goal)
	}
	if err := j.Self.become(func(identity *storage.Identity) { identity.Stage = storage.CaughtUp }); err != nil {
		return err
	}
	j.network.gate.set(true, admission.Term)
	return j.setTimeouts(j.RaftConfig.HeartbeatTimeout, j.RaftConfig.ElectionTimeout)
}

// makeKnown has the leader and most of the other voters store this node's admission, so that the rest are no quorum
// with an earlier disk. That disk may have been counted until now, so it returns the leader's term and last index.
func (j *joiner) makeKnown() (raftapi.Position, error) {
	voters := j.Roster.voters()
	if delete(voters, j.ID); len(voters) == 0 { // the program has changed raft's members itself
		return raftapi.Position{Term: j.Raft.CurrentTerm()}, nil
	}
	leaderOfMost := func(profiles []Profile) (Profile, bool) {
		told := slices.DeleteFunc(slices.Clone(profiles), func(p Profile) bool { return !j.Self.sharesRaftWith(p) })
		i := slices.IndexFunc(told, func(p Profile) bool {
			return p.Leader == p.ID && !slices.ContainsFunc(told, func(other Profile) bool { return other.Term > p.Term })
		})
		if i < 0 || len(told) <= len(voters)/2 {
			return Profile{}, false
		}
		return told[i], true
	}
	profiles, missing := j.others.survey(j.ctx, voters, func(some []Profile) bool {
		_, found := leaderOfMost(some)
		return found
	})
	leader, found := leaderOfMost(profiles)
	if !found {
		return raftapi.Position{}, errors.Join(errors.New("it must reach the leader, and most of the voters"), missing)
	}
	return raftapi.Position{Term: leader.Term, Index: leader.LastIndex}, nil
}

// seekVote asks until a leader says that the vote is committed. The node's own
// log would not tell: a new leader could still drop the entry.
func (j *joiner) seekVote() error {
	if j.Raft.State() != raft.Leader {
		if _, err := j.askLeader(opPromote); err != nil {
			return err
		}
	}
	j.Log.Info("joined the cluster")
	return j.Self.become(func(identity *storage.Identity) { identity.Stage = storage.Member })
}

func (j *joiner) setTimeouts(heartbeat, election time.Duration) error {
	return j.compactor.Tune(func(config *raft.ReloadableConfig) {
		config.HeartbeatTimeout, config.ElectionTimeout = heartbeat, election
	})
}
