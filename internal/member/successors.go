package member

import (
	"fmt"
	"maps"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
)

// Raft knows a member by its ID alone. If a disk that was given up for lost came
// back, it would vote without the entries that its successor has acked. So members
// remember each ID's latest admission, and pass it on with every request and answer.

func errReplaced(id string) error {
	return fmt.Errorf("another node has taken the ID %q; to take it back, stop that one, %s", id, storage.Rejoin)
}

// replaced reports whether this node is known to have a successor.
func (s *Self) replaced() bool {
	ours := s.Identity()
	return ours.Admission.Index < ours.Successors[s.cfg.ID]
}

// noteSuccessors stores what is news among these admissions, which a member has given.
func (s *Self) noteSuccessors(admissions map[string]uint64, roster *Roster) error {
	news := maps.Clone(admissions)
	known := s.Identity().Successors
	maps.DeleteFunc(news, func(id string, admission uint64) bool { return admission <= known[id] })
	if len(news) == 0 {
		return nil
	}
	return s.becomeWithin(askTimeout, func(identity *storage.Identity) {
		successors := map[string]uint64{}
		maps.Copy(successors, identity.Successors)
		for id, admission := range news {
			successors[id] = max(successors[id], admission)
		}
		if len(successors) > maxHeard {
			maps.DeleteFunc(successors, func(id string, _ uint64) bool {
				_, member := roster.find(id)
				return !member
			})
		}
		identity.Successors = successors
	})
}

// fitting returns as many admissions as a request has room for. Which ones is left to
// the map's order, so that all get round in time.
func fitting(admissions map[string]uint64) map[string]uint64 {
	some, room := map[string]uint64{}, tcp.MaxRequest/2
	for id, admission := range admissions {
		// JSON takes up to six bytes for one of an ID, and twenty for a number.
		if room -= 6*len(id) + 24; room < 0 {
			break
		}
		some[id] = admission
	}
	return some
}
