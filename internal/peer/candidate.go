package peer

import (
	"slices"

	"github.com/hashicorp/raft"
)

// vouch lets a candidate be heard by a voter that has missed its promotion.
//
// Raft refuses a candidate that has no vote in the voter's own configuration. If
// that candidate also has the longest log, nobody can win, though a quorum is up.
// Safety needs no such rule, and raft uses the header's ID for nothing else: it
// remembers a vote by Addr. So the request borrows the ID of a known voter.
//
// A candidate with no entry beyond those applied here cannot know of a later
// configuration. It has been removed, and raft's refusal stands.
func vouch(r *raft.Raft, header *raft.RPCHeader, lastIndex uint64) {
	if r == nil || lastIndex <= r.AppliedIndex() {
		return
	}
	voters := slices.DeleteFunc(slices.Clone(r.GetConfiguration().Configuration().Servers), func(s raft.Server) bool {
		return s.Suffrage != raft.Voter
	})
	known := slices.ContainsFunc(voters, func(s raft.Server) bool { return string(s.ID) == string(header.ID) })
	if !known && len(voters) > 0 {
		header.ID = []byte(voters[0].ID)
	}
}
