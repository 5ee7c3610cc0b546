package member

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
)

// giveWayWhenStuck has another member stand if this one leads and is stuck. Raft's
// heartbeats need neither the disk nor the service, so they would keep it in its place.
func (s *Succession) giveWayWhenStuck() {
	var complained time.Time
	for s.tick(s.Health.Interval()) {
		stuck := s.Health.Longer(s.Health.Patience())
		if stuck == nil || !s.Roster.Leads() {
			continue
		}
		if to, err := s.giveWay(stuck); err == nil {
			s.Log.Error("this node leads but is stuck; giving way", "because", stuck.Error(), "to", string(to))
		} else if time.Since(complained) > 10*time.Second && s.ctx.Err() == nil {
			complained = time.Now()
			s.Log.Warn("this node leads but is stuck, and cannot give way", "because", stuck.Error(), "error", err)
		}
		s.pause(s.round())
	}
}

// restoreAt is the index of a Restore that this leader has begun and not committed, or 0.
// A snapshot of an earlier term may be ahead of the commit index too, which starts at 0.
func (n *node) restoreAt() uint64 {
	if begun := n.Disk.SnapshotBegun(); begun.Term == n.Raft.CurrentTerm() && begun.Index > n.Raft.CommitIndex() {
		return begun.Index
	}
	return 0
}

func (s *Succession) giveWay(stuck *health.StuckError) (raft.ServerID, error) {
	term, v := s.Raft.CurrentTerm(), s.vacancy(stuck)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	profiles, missing := s.others.survey(ctx, v.voters, func(some []Profile) bool {
		if _, err := v.fill(some); err == nil {
			time.AfterFunc(s.round()/4, cancel) // a better one may yet answer, but one that is frozen must not hold this up
		}
		return false
	})
	best, err := v.fill(profiles)
	if err != nil {
		return "", errors.Join(err, missing)
	}
	if !s.Roster.Leads() || s.Raft.CurrentTerm() != term {
		return "", raft.ErrNotLeader // it would depose the next leader
	}
	if s.Health.Longer(s.Health.Patience()) == nil {
		return "", errors.New("it has just begun to move again")
	}
	to := raft.Server{ID: raft.ServerID(best.ID), Address: raft.ServerAddress(best.Addr)}
	return to.ID, s.network.Nominate(raft.ServerID(s.ID), to)
}

// trackCandidates notes the voters that are standing for election, and that this node could
// ask for their votes in turn. Each asks again within two election timeouts.
func (s *Succession) trackCandidates() {
	for s.tick(s.round() / 2) {
		standing := s.Roster.voters()
		maps.DeleteFunc(standing, func(id, _ string) bool {
			return time.Since(s.network.AskedForVote(raft.ServerID(id))) > 3*s.RaftConfig.ElectionTimeout
		})
		var reached []string
		profiles, _ := s.others.survey(s.ctx, standing, nil)
		for _, p := range profiles {
			reached = append(reached, p.ID)
		}
		s.mu.Lock()
		s.candidates = reached
		s.mu.Unlock()
	}
}

func (s *Succession) knownCandidates() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.candidates
}
