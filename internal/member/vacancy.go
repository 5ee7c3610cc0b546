package member

import (
	"cmp"
	"errors"
	"slices"

	"github.com/raftonce/raftonce/internal/health"
)

// vacancy is what a stuck leader asks of its successor. It is drawn up before the voters
// are asked: the log may grow meanwhile, and their answers would then all seem behind.
type vacancy struct {
	leader                *Succession
	stuck                 *health.StuckError
	voters                map[string]string
	reached, commit, last uint64
	// idleWillDo is set once the calls that give a voter more to apply have long been held up. One that has
	// restarted then stays behind through no fault of its own. It is a last resort, since it has its log to replay.
	idleWillDo bool
}

func (s *Succession) vacancy(stuck *health.StuckError) vacancy {
	starves := stuck.Work == health.Writing || s.Health.Stalls()[health.Committing].Now >= stuck.For/2
	return vacancy{
		leader: s, stuck: stuck, voters: s.Roster.voters(),
		reached: s.Health.Reached(), commit: s.Raft.CommitIndex(), last: s.Raft.LastIndex(),
		idleWillDo: starves && stuck.For >= 2*s.Health.Patience(),
	}
}

// fill picks the one of these who would do best in place of the leader, and would win.
func (v vacancy) fill(others []Profile) (Profile, error) {
	fit := slices.DeleteFunc(slices.Clone(others), func(p Profile) bool {
		keepsUp := p.Reached+momentBehind >= v.reached || v.idleWillDo && p.Idle
		return !v.leader.couldLead(p) || !v.stuck.Spares(p.Stalls) || p.LastIndex < v.commit || !keepsUp
	})
	// The service goes before the log: the slowest machine answers last, so it tends to be sent the most entries.
	slices.SortStableFunc(fit, func(a, b Profile) int {
		return cmp.Or(cmp.Compare(b.Reached, a.Reached), cmp.Compare(b.LastIndex, a.LastIndex))
	})
	err := errors.New("no other voter is doing better")
	for _, p := range fit {
		if err = v.checkWins(p, others); err == nil {
			return p, nil
		}
	}
	return Profile{}, err
}

// checkWins returns an error unless best would be elected, and nothing be lost by that.
func (v vacancy) checkWins(best Profile, others []Profile) error {
	// An election that it cannot win would only depose the one node that could go on.
	if v.votesFor(best, others) <= len(v.voters)/2 {
		return errors.New("the other voters are no quorum without it")
	}
	if restore := v.leader.restoreAt(); restore > 0 { // as it is now: one may just have begun
		restored := slices.DeleteFunc(slices.Clone(others), func(p Profile) bool { return p.LastIndex < restore })
		if best.LastIndex < restore || len(restored) <= len(v.voters)/2 {
			return errors.New("its Restore would be lost, since the others that have it are no quorum")
		}
	}
	return nil
}

// votesFor counts the voters that would take part in an election which best began.
//
// One that the leader cannot reach counts if it is asking best for a vote. Best refuses it for
// as long as the leader's heartbeats arrive. Once best stands, the one with the longer log wins.
func (v vacancy) votesFor(best Profile, others []Profile) (votes int) {
	ready := map[string]bool{}
	for _, id := range best.Candidates {
		ready[id] = true
	}
	for _, p := range others {
		stands := ready[p.ID] && p.Leader != v.leader.ID
		ready[p.ID] = v.stuck.Moving(p.Stalls) && (stands || v.leader.couldLead(p) && p.LastIndex <= best.LastIndex)
	}
	ready[v.leader.ID] = v.stuck.Work != health.Writing && best.LastIndex >= v.last
	for id := range v.voters {
		if ready[id] {
			votes++
		}
	}
	return votes
}
