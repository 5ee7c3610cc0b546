package transport_test

import (
	"testing"

	"github.com/hashicorp/raft"
)

// Raft stores a vote's term and then its candidate (hashicorp/raft#661).
func TestAVoteThatACrashToreElectsNoCandidateWithAShorterLog(t *testing.T) {
	for _, o := range []options{{}, {unguarded: true}} {
		c := startCluster(t, o)
		c.found()
		c.set(dropAll)
		term := c.a.CurrentTerm()
		check(t, c.b.stable.Set([]byte("LastVoteCand"), c.c.header().Addr))
		check(t, c.b.stable.SetUint64([]byte("LastVoteTerm"), term+1))

		ask := func(lastIndex uint64) bool {
			request := &raft.RequestVoteRequest{
				RPCHeader: c.c.header(), Term: term + 1, LastLogTerm: term, LastLogIndex: lastIndex, LeadershipTransfer: true,
			}
			var answer raft.RequestVoteResponse
			check(t, c.c.NetworkTransport.RequestVote(c.b.id, c.b.LocalAddr(), request, &answer))
			return answer.Granted
		}
		// The run without the guard is the control.
		if granted := ask(c.b.LastIndex() - 1); granted != o.unguarded {
			t.Errorf("with unguarded=%v, a candidate that lacks a committed entry got granted=%v", o.unguarded, granted)
		}
		if !ask(c.b.LastIndex()) {
			t.Errorf("with unguarded=%v, a candidate that has every entry was refused", o.unguarded)
		}
	}
}
