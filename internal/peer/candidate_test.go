package peer

import (
	"testing"

	"github.com/hashicorp/raft"
)

func TestVoterThatMissedAPromotionStillVotesOnce(t *testing.T) {
	for _, promoted := range []raft.ServerID{"learner", "stranger"} {
		candidate, voter := pair(t)
		r := runRaft(t, voter)
		voter.Watch(r)
		err := r.BootstrapCluster(raft.Configuration{Servers: []raft.Server{
			{ID: "voter", Address: "voter"}, {ID: "old", Address: "old"}, {ID: "learner", Address: "learner", Suffrage: raft.Nonvoter},
		}}).Error()
		if err != nil {
			t.Fatal(err)
		}

		var straw raft.RequestPreVoteResponse
		poll := &raft.RequestPreVoteRequest{RPCHeader: candidate.header(promoted), Term: 5, LastLogIndex: 9, LastLogTerm: 4}
		if err := candidate.RequestPreVote("voter", "voter", poll, &straw); err != nil || !straw.Granted {
			t.Errorf("%s got the pre-vote %v and the error %v", promoted, straw.Granted, err)
		}
		for _, ask := range []struct {
			id        raft.ServerID
			lastIndex uint64
			granted   bool
		}{{"removed", 0, false}, {promoted, 9, true}, {"old", 9, false}, {"another", 9, false}} {
			var vote raft.RequestVoteResponse
			request := &raft.RequestVoteRequest{RPCHeader: candidate.header(ask.id), Term: 5, LastLogIndex: ask.lastIndex, LastLogTerm: 4}
			if err := candidate.RequestVote("voter", "voter", request, &vote); err != nil || vote.Granted != ask.granted {
				t.Errorf("%s got the vote %v and the error %v; want %v", ask.id, vote.Granted, err, ask.granted)
			}
		}
	}
}
