package member

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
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
	voters := s.Roster.voters()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	profiles, missing := s.others.survey(ctx, voters, func(some []Profile) bool {
		if _, err := s.replacement(stuck, some, len(voters)); err == nil {
			time.AfterFunc(s.round()/4, cancel) // a better one may yet answer, but one that is frozen must not hold this up
		}
		return false
	})
	best, err := s.replacement(stuck, profiles, len(voters))
	if err != nil {
		return "", errors.Join(err, missing)
	}
	to := raft.Server{ID: raft.ServerID(best.ID), Address: raft.ServerAddress(best.Addr)}
	return to.ID, s.network.Nominate(raft.ServerID(s.ID), to)
}

// replacement picks the one of these who would do best in place of this node, and would win.
func (s *Succession) replacement(stuck *health.StuckError, others []Profile, voters int) (Profile, error) {
	reached, commit := s.Health.Reached(), s.Raft.CommitIndex()
	// Then the calls that give a voter more to apply are held up, and one that has restarted stays behind through no fault of its own.
	starved := stuck.Work == health.Writing || s.Health.Stalls()[health.Committing].Now >= stuck.For/2
	fit := slices.DeleteFunc(slices.Clone(others), func(p Profile) bool {
		keepsUp := p.Reached+momentBehind >= reached || starved && p.Idle
		return !s.couldLead(p) || !stuck.Spares(p.Stalls) || p.LastIndex < commit || !keepsUp
	})
	// The service goes before the log: the slowest machine answers last, so it tends to be sent the most entries.
	slices.SortStableFunc(fit, func(a, b Profile) int {
		return cmp.Or(cmp.Compare(b.Reached, a.Reached), cmp.Compare(b.LastIndex, a.LastIndex))
	})
	err := errors.New("no other voter is doing better")
	for _, p := range fit {
		if err = s.checkWins(p, stuck, others, voters); err == nil {
			return p, nil
		}
	}
	return Profile{}, err
}

// checkWins returns an error unless best would be elected, and nothing be lost by that.
func (s *Succession) checkWins(best Profile, stuck *health.StuckError, others []Profile, voters int) error {
	// An election that it cannot win would only depose the one node that could go on.
	if s.votesFor(best, stuck, others) <= voters/2 {
		return errors.New("the other voters are no quorum without it")
	}
	if restore := s.restoreAt(); restore > 0 {
		restored := slices.DeleteFunc(slices.Clone(others), func(p Profile) bool { return p.LastIndex < restore })
		if best.LastIndex < restore || len(restored) <= voters/2 {
			return errors.New("its Restore would be lost, since the others that have it are no quorum")
		}
	}
	return nil
}

// votesFor counts the voters that would take part in an election which best began.
//
// One that this node cannot reach counts if it is asking best for a vote. Best refuses it for
// as long as this node's heartbeats arrive. Once best stands, the one with the longer log wins.
func (s *Succession) votesFor(best Profile, stuck *health.StuckError, others []Profile) (votes int) {
	ready := map[string]bool{}
	for _, id := range best.Candidates {
		ready[id] = true
	}
	for _, p := range others {
		ready[p.ID] = stuck.Moving(p.Stalls) && (ready[p.ID] || s.couldLead(p) && p.LastIndex <= best.LastIndex)
	}
	ready[s.ID] = stuck.Work != health.Writing && best.LastIndex >= s.Raft.LastIndex()
	for id := range s.Roster.voters() {
		if ready[id] {
			votes++
		}
	}
	return votes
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
