package admin

import (
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
)

// answering is the script of a node that always gives one answer.
func answering(a answer) func(*line) {
	a.Final = true
	return func(out *line) { _ = out.send(a, nil) }
}

// failing is the script of a node whose request ends with err, and which takes "b" for the leader.
func failing(op string, err error) func(*line) {
	a := answer{LeaderAddr: "b"}
	a.fail(op, err)
	return answering(a)
}

func TestOrderIsAskedForAgainOnlyIfThatDoesNoHarm(t *testing.T) {
	termOver := fmt.Errorf("the term is over: %w", raft.ErrNotLeader)
	released := func(err error, redirect bool) func(*line) {
		return answering(answer{Error: err.Error(), Redirect: redirect, LeaderAddr: "b"})
	}
	for _, c := range []struct {
		story, op string
		first     func(*line)
		askAgain  bool
	}{
		{"a follower", opDeleteName, failing(opDeleteName, raft.ErrNotLeader), true},
		{"deposed at the barrier", opDeleteName, failing(opDeleteName, raft.ErrLeadershipLost), true},
		{"deposed after the append", opDeleteName, failing(opDeleteName, ack.Unknown(termOver)), false},
		{"deposed while listing", opSessions, failing(opSessions, raft.ErrLeadershipLost), true},
		{"deposed while adding", opAdd, failing(opAdd, raft.ErrLeadershipLost), true},
		{"deposed while removing", opRemove, failing(opRemove, raft.ErrLeadershipLost), false},
		{"handing over to be removed", opRemove, failing(opRemove, errors.Join(raft.ErrNotLeader, ack.Unknown(errors.New("timeout")))), true},
		{"busy with another transfer", opTransfer, failing(opTransfer, ack.Unknown(raft.ErrLeadershipTransferInProgress)), true},
		{"hanging up", opSkip, func(*line) {}, false},
		{"a released follower", opEnd, released(raft.ErrNotLeader, true), true},
		{"a released leader whose term is over", opEnd, released(termOver, true), false},
		{"a released leader that is deposed", opRemove, released(raft.ErrLeadershipLost, false), false},
	} {
		err := clientOf(t, map[string]func(*line){"a": c.first, "b": answering(answer{})}).order(t.Context(), request{Op: c.op})
		if (err == nil) != c.askAgain || (err != nil && !errors.Is(err, ack.ErrUnknownOutcome)) {
			t.Errorf("%s, for %q: got %v", c.story, c.op, err)
		}
	}
}

func TestRefusalByTheNextLeaderDoesNotUndoADoubt(t *testing.T) {
	for first, wantUnknown := range map[error]bool{raft.ErrNotLeader: false, raft.ErrLeadershipLost: true} {
		c := clientOf(t, map[string]func(*line){"a": failing(opAdd, first), "b": failing(opAdd, errors.New("cannot reach it"))})
		if err := c.Add(t.Context(), "n4", "127.0.0.1:7004"); err == nil || errors.Is(err, ack.ErrUnknownOutcome) != wantUnknown {
			t.Errorf("after %q: got %v", first, err)
		}
	}
}
