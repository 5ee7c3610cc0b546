package member

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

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
