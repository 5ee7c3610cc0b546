package admin

import (
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
)

// outcome is what became of a request that ended with an error. A node of the first
// release leaves it empty.
type outcome string

const (
	notDone outcome = "not-done"
	unknown outcome = "unknown"
)

// changesCluster reports whether op is an order, whose outcome an operator must know.
func changesCluster(op string) bool {
	return slices.Contains([]string{opAdd, opRemove, opTransfer, opEnd, opDeleteName, opSkip, opSkipLane, opResetLink}, op)
}

// judge says what an error of a request means, and whether the leader should be
// asked next. Of the orders whose outcome is unknown, only an addition is asked for
// again: it is the only one that takes "already so" for success and cannot strike twice.
func judge(op string, err error) (_ outcome, redirect bool) {
	turnedAway := errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress)
	deposed := errors.Is(err, raft.ErrLeadershipLost)
	inDoubt := errors.Is(err, ack.ErrUnknownOutcome)
	switch op {
	case opSnapshot:
		return notDone, false // it is asked of one node, and no other will do
	case opAdd, opRemove, opTransfer:
		// These are raft's own requests, so being turned away proves that the last
		// step was not taken. Only an addition has a step before that.
		if turnedAway && (op != opAdd || !inDoubt) {
			return notDone, true
		}
		if inDoubt || deposed || errors.Is(err, raft.ErrRaftShutdown) {
			return unknown, op == opAdd && (turnedAway || deposed)
		}
	}
	if inDoubt {
		return unknown, false
	}
	return notDone, turnedAway || deposed
}

// fail makes a the answer to a request that ended with err.
func (a *answer) fail(op string, err error) {
	a.Outcome, a.Redirect = judge(op, err)
	if a.Outcome == unknown && !errors.Is(err, ack.ErrUnknownOutcome) {
		err = ack.Unknown(err) // the first release's tool shows only the text
	}
	a.Error = err.Error()
}

// cause is the node's error, without the words that say that its outcome is unknown.
func (a *answer) cause() error {
	return errors.New(strings.TrimPrefix(a.Error, ack.ErrUnknownOutcome.Error()+": "))
}

// inferOutcome fills in the outcome that a node of the first release leaves out,
// from the errors that it is known to give after an order has got under way.
func (a *answer) inferOutcome(op string) {
	if a.Outcome != "" || !changesCluster(op) {
		return
	}
	for _, start := range []string{
		"the term is over", "leadership lost", "raft is already shutdown", "closed",
		"leadership transfer timeout", "failed to make TimeoutNow",
	} {
		if strings.HasPrefix(a.Error, start) {
			a.Outcome, a.Redirect = unknown, false
		}
	}
}
