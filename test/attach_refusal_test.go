package test

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/transport"
)

func TestFSMThatSkipsItsSnapshotAtStartIsRefusedByName(t *testing.T) {
	t.Parallel()
	var c ownCluster
	m := c.enabled(t, 1)
	applyKeyed(t, m.node, "a", "ka")
	m.snapshot(t)
	applyKeyed(t, m.node, "a", "ka")
	c.stop(m)
	c.tune = func(config *raft.Config) { config.NoSnapshotRestoreOnStart = true }
	wantNamed(t, c.start(m), "NoSnapshotRestoreOnStart")

	// If the program goes on regardless, the wrapper stops at the retry in the log.
	future := c.elect().raft.Apply([]byte("b"), patience)
	must(t, future.Error())
	err, _ := future.Response().(error)
	wantNamed(t, err, "NoSnapshotRestoreOnStart")
	wantItems(t, &m.fsm.list)
}

// ownLayer is an FSM around another, which hides its responses.
type ownLayer struct {
	raft.FSM
	response any
}

func (o ownLayer) Apply(l *raft.Log) any {
	o.FSM.Apply(l)
	return o.response
}

func TestAttachNamesWhatItCannotWorkWith(t *testing.T) {
	t.Parallel()
	var c ownCluster
	m := c.enabled(t, 1)
	for mention, wrapped := range map[string]raft.FSM{
		"outermost":          ownLayer{FSM: m.wrapped},
		"result of fsm.Wrap": m.fsm,
		"attached":           m.wrapped,
		"wrapped already":    fsm.Wrap(m.wrapped, fsm.WithLogger(quiet)),
		"not nil":            fsm.Wrap(nil, fsm.WithLogger(quiet)),
	} {
		listener := c.listen("spare")
		_, err := raftonce.Attach(m.raft, wrapped, raftonce.AttachConfig{Listener: listener})
		wantNamed(t, err, mention)
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the listener was left open after the error about %q", mention)
		}
	}
	_, err := raftonce.Attach(nil, m.wrapped, raftonce.AttachConfig{})
	wantNamed(t, err, "raft is nil")
	_, err = raftonce.Attach(m.raft, m.wrapped, raftonce.AttachConfig{Limits: raftonce.Limits{MaxKeys: -1}})
	wantNamed(t, err, "AttachConfig.Limits.MaxKeys")
	wantRan(t, applyKeyed(t, m.node, "a", "k"), 1)
}

func TestEnableNamesAWrapperThatRaftWasNotGivenAsItIs(t *testing.T) {
	t.Parallel()
	for _, response := range []any{nil, errOwn} {
		c := ownCluster{wrap: wrapOwn(), around: func(f raft.FSM) raft.FSM { return ownLayer{f, response} }}
		wantNamed(t, c.found(t, 1).node.Enable(bounded(t)), "outermost")
	}
}

func TestErrorsOfAnAttachedNodeMatchRaftsOwn(t *testing.T) {
	t.Parallel()
	var c ownCluster
	leader := c.enabled(t, 2)
	follower := c.followerOf(leader)
	wantOutcome(t, follower.node.Enable(bounded(t)), raftonce.ErrNotApplied, raft.ErrNotLeader)
	calls := [][]raftonce.SubmitOption{nil, {raftonce.WithKey("k")}}
	for _, opts := range calls {
		_, err := follower.node.Apply(bounded(t), []byte("a"), opts...)
		wantOutcome(t, err, raftonce.ErrNotApplied, raft.ErrNotLeader)
		_, err = leader.node.Apply(ended(t), []byte("a"), opts...)
		wantOutcome(t, err, raftonce.ErrNotApplied, context.Canceled)
	}

	// With no quorum the entries stay in the log, until the leader is deposed.
	c.stop(follower)
	before, errs := leader.raft.LastIndex(), make(chan error, len(calls))
	for _, opts := range calls {
		go func() {
			_, err := leader.node.Apply(bounded(t), []byte("a"), opts...)
			errs <- err
		}()
	}
	harness.WaitFor(t, "both entries", func() bool { return leader.raft.LastIndex() == before+2 })
	usurper := &raft.AppendEntriesRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(follower.id), Addr: []byte(follower.id)},
		Term:      leader.raft.CurrentTerm() + 1,
	}
	must(t, leader.guard.(*transport.Guard).Transport.AppendEntries(raft.ServerID(leader.id), raft.ServerAddress(leader.id), usurper, new(raft.AppendEntriesResponse)))
	for range calls {
		wantOutcome(t, harness.Receive(t, "a caller", errs), raftonce.ErrUnknownOutcome, raft.ErrLeadershipLost)
	}

	must(t, leader.raft.Shutdown().Error())
	harness.Receive(t, "the node to stop", leader.node.Done())
	for range 20 { // a select has two ways out
		_, err := leader.node.Apply(bounded(t), []byte("a"))
		wantOutcome(t, err, raftonce.ErrNotApplied, raft.ErrRaftShutdown)
	}
}
