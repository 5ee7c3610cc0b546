package member

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
)

// never is the election timeout of a node that is catching up. The gate stops
// its requests for votes, but in an old configuration of one it would need none.
const never = 100_000 * time.Hour

// askLeader finds the leader through its contacts and the members that the node
// knows, and sends it a request.
func (m *Member) askLeader(op string) (answer, error) {
	cluster := m.Identity().Cluster
	knowsLeader := func(p Profile) bool { return p.Cluster == cluster && p.Leader != "" && p.Leader != m.ID }
	if self := m.Profile(); knowsLeader(self) {
		if a, err := m.ask(m.ctx, self.Leader, self.LeaderAddr, request{Op: op}); err == nil || a.Profile.Leader == self.Leader {
			return a, err
		}
	}
	others, err := m.survey(m.ctx, m.contacts(), anyOne(knowsLeader))
	for _, p := range others {
		if knowsLeader(p) {
			return m.ask(m.ctx, p.Leader, p.LeaderAddr, request{Op: op})
		}
	}
	return answer{}, errors.Join(errors.New("no peer knows of a leader"), err)
}

// join has the leader add this node, with no vote.
func (m *Member) join() error {
	a, err := m.askLeader(opAdmit)
	if err != nil {
		// It has no data yet, so it is free to leave a cluster that was given up.
		peers, _ := m.survey(m.ctx, m.Peers, nil)
		if heir, found := m.heirAmong(peers); found {
			return m.adopt(heir.Lineage)
		}
		return err
	}
	if err := m.setTimeouts(never, never); err != nil {
		return err
	}
	m.network.SetGate(false, a.Admission.Term)
	m.Log.Info("admitted to the cluster; catching up", "index", a.Admission.Index)
	return m.become(func(identity *storage.Identity) {
		identity.Stage, identity.Admission = storage.CatchingUp, a.Admission
	})
}

// catchUp opens the gate once the node's own admission is in its log, committed.
func (m *Member) catchUp() error {
	admission := m.Identity().Admission
	if applied := m.Raft.AppliedIndex(); applied < admission.Index {
		if !m.inTouch() {
			_, _ = m.survey(m.ctx, m.Peers, nil) // tells them where this node is now
		}
		return fmt.Errorf("catching up: it has entry %d of at least %d", applied, admission.Index)
	}
	if err := m.become(func(identity *storage.Identity) { identity.Stage = storage.CaughtUp }); err != nil {
		return err
	}
	m.network.SetGate(true, admission.Term)
	return m.setTimeouts(m.RaftConfig.HeartbeatTimeout, m.RaftConfig.ElectionTimeout)
}

// seekVote asks until a leader says that the vote is committed. The node's own
// log would not tell: a new leader could still drop the entry.
func (m *Member) seekVote() error {
	if m.Raft.State() != raft.Leader {
		if _, err := m.askLeader(opPromote); err != nil {
			return err
		}
	}
	m.Log.Info("joined the cluster")
	return m.become(func(identity *storage.Identity) { identity.Stage = storage.Member })
}

func (m *Member) setTimeouts(heartbeat, election time.Duration) error {
	return m.compactor.Tune(func(config *raft.ReloadableConfig) {
		config.HeartbeatTimeout, config.ElectionTimeout = heartbeat, election
	})
}
