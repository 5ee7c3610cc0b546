package member

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// resignWhenCutOff ends the term of a leader that has long reached no quorum. Raft does so sooner, but not while it waits
// for a write or for a Restore. Clients would stay here for as long as that lasts, though the others have a leader.
func (s *Succession) resignWhenCutOff() {
	for reached := time.Now(); s.tick(s.round() / 2); {
		term := s.Raft.CurrentTerm()
		if !s.Roster.Leads() || s.reachesQuorum() {
			reached = time.Now()
		} else if time.Since(reached) >= s.Health.Patience() && s.Roster.Leads() && s.ctx.Err() == nil {
			s.Log.Error("this node leads but is stuck, and reaches no quorum; resigning")
			s.network.latest.note(term+1, "")
		}
	}
}

// reachesQuorum asks the voters that have not answered raft lately, since one that is busy answers no heartbeat.
func (s *Succession) reachesQuorum() bool {
	silent := s.Roster.voters()
	spare := (len(silent) - 1) / 2 // a quorum can do without so many
	maps.DeleteFunc(silent, func(id, _ string) bool {
		return id == s.ID || time.Since(s.network.streams.presence.of(raft.ServerID(id))) < s.RaftConfig.HeartbeatTimeout
	})
	enough := func(profiles []Profile) bool {
		answered := slices.DeleteFunc(slices.Clone(profiles), func(p Profile) bool { return !s.Self.sharesRaftWith(p) })
		return len(silent)-len(answered) <= spare
	}
	if enough(nil) {
		return true
	}
	profiles, _ := s.others.survey(s.ctx, silent, enough)
	return enough(profiles)
}
