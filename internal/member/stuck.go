package member

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
)

// giveWayWhenStuck has another member stand if this one leads and is stuck. Raft's
// heartbeats need neither the disk nor the service, so they would keep it in its place.
func (m *Member) giveWayWhenStuck() {
	var complained time.Time
	for m.pause(m.Health.Interval()) {
		stuck := m.Health.Longer(m.Health.Patience())
		// A snapshot ahead of the commit index is a Restore, which would be lost with the lead.
		if stuck == nil || !m.Leads() || max(m.Disk.SnapshotBegun(), m.Disk.SnapshotPlace().Index) > m.Raft.CommitIndex() {
			continue
		}
		if to, err := m.giveWay(stuck); err == nil {
			m.Log.Error("this node leads but is stuck; giving way", "because", stuck.Error(), "to", string(to))
		} else if time.Since(complained) > 10*time.Second && m.ctx.Err() == nil {
			complained = time.Now()
			m.Log.Warn("this node leads but is stuck, and cannot give way", "because", stuck.Error(), "error", err)
		}
		m.pause(m.round())
	}
}

func (m *Member) giveWay(stuck *health.StuckError) (raft.ServerID, error) {
	voters := m.voters()
	profiles, missing := m.survey(m.ctx, voters, func(some []Profile) bool { // a voter that is frozen must not hold this up
		_, err := m.relief(stuck, some, len(voters))
		return err == nil
	})
	best, err := m.relief(stuck, profiles, len(voters))
	if err != nil {
		return "", errors.Join(err, missing)
	}
	to := raft.Server{ID: raft.ServerID(best.ID), Address: raft.ServerAddress(best.Addr)}
	return to.ID, m.network.Nominate(raft.ServerID(m.ID), to)
}

// relief picks the one of these who would do best in place of this node, and would win.
func (m *Member) relief(stuck *health.StuckError, others []Profile, voters int) (Profile, error) {
	reached, commit := m.Health.Reached(), m.Raft.CommitIndex()
	fit := slices.DeleteFunc(slices.Clone(others), func(p Profile) bool {
		return !m.couldLead(p) || !stuck.Spares(p.Stalls) || p.LastIndex < commit || p.Reached+momentBehind < reached
	})
	if len(fit) == 0 {
		return Profile{}, errors.New("no other voter is doing better")
	}
	best := slices.MaxFunc(fit, func(a, b Profile) int {
		return cmp.Or(cmp.Compare(a.LastIndex, b.LastIndex), cmp.Compare(a.Reached, b.Reached))
	})

	// An election that it cannot win would only depose the one node that could go on.
	if m.votesFor(best, stuck, others) <= voters/2 {
		return Profile{}, errors.New("the other voters are no quorum without it")
	}
	return best, nil
}

// votesFor counts the voters that would take part in an election which best began.
//
// One that this node cannot reach counts if it is asking best for a vote. Best refuses it for
// as long as this node's heartbeats arrive. Once best stands, the one with the longer log wins.
func (m *Member) votesFor(best Profile, stuck *health.StuckError, others []Profile) (votes int) {
	ready := map[string]bool{}
	for _, id := range best.Candidates {
		ready[id] = true
	}
	for _, p := range others {
		ready[p.ID] = stuck.Moving(p.Stalls) && (ready[p.ID] || m.couldLead(p) && p.LastIndex <= best.LastIndex)
	}
	ready[m.ID] = stuck.Work != health.Writing && best.LastIndex >= m.Raft.LastIndex()
	for id := range m.voters() {
		if ready[id] {
			votes++
		}
	}
	return votes
}

// trackCandidates notes the voters that are standing for election, and that this node could
// ask for their votes in turn. Each asks again within two election timeouts.
func (m *Member) trackCandidates() {
	for m.pause(m.round() / 2) {
		standing := m.voters()
		maps.DeleteFunc(standing, func(id, _ string) bool {
			return time.Since(m.network.AskedForVote(raft.ServerID(id))) > 3*m.RaftConfig.ElectionTimeout
		})
		var reached []string
		profiles, _ := m.survey(m.ctx, standing, nil)
		for _, p := range profiles {
			reached = append(reached, p.ID)
		}
		m.mu.Lock()
		m.candidates = reached
		m.mu.Unlock()
	}
}
