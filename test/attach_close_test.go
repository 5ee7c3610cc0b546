package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestClosingAnAttachedNodeLeavesRaftRunning(t *testing.T) {
	t.Parallel()
	var c ownCluster
	m := c.enabled(t, 1)
	first := applyKeyed(t, m.node, "a", "k")
	must(t, m.node.Close())
	_, err := m.node.Apply(bounded(t), []byte("lost"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrClosed)
	must(t, m.raft.Apply([]byte("b"), patience).Error())
	if !harness.Receive(t, "the news on LeaderCh, which is the user's", m.raft.LeaderCh()) {
		t.Fatal("LeaderCh says that the lead was lost")
	}

	m.node, err = raftonce.Attach(m.raft, m.wrapped, raftonce.AttachConfig{})
	must(t, err)
	wantReplayOf(t, applyKeyed(t, m.node, "a", "k"), first)
	c.wantEverywhere("a", "b")
}

func TestPanicInAWrappedFSMStopsTheNodeAndItsRaft(t *testing.T) {
	t.Parallel()
	for _, opts := range [][]raftonce.SubmitOption{nil, {raftonce.WithKey("k")}} {
		var c ownCluster
		m := c.enabled(t, 1)
		_, err := m.node.Apply(bounded(t), []byte("panic"), opts...)
		wantOutcome(t, err, raftonce.ErrUnknownOutcome)
		harness.Receive(t, "the node to stop", m.node.Done())
		wantNamed(t, m.node.Err(), fmt.Sprintf("entry %d", m.fsm.last.Load()))
		if state := m.raft.State(); state != raft.Shutdown {
			t.Fatalf("raft is still a %v", state)
		}
	}
}

func TestCallersDoNotHangWhenRaftIsShutDownUnderLoad(t *testing.T) {
	t.Parallel()
	var c ownCluster
	m := c.enabled(t, 1)
	type ending struct {
		cmd string
		err error
	}
	const callers = 200
	endings := make(chan ending, callers)
	for caller := range callers {
		go func() {
			for i := 0; ; i++ {
				cmd := fmt.Sprintf("%d.%d", caller, i)
				opts := []raftonce.SubmitOption{raftonce.WithKey(cmd)}[:caller%2]
				// No deadline comes to the rescue.
				if _, err := m.node.Apply(context.Background(), []byte(cmd), opts...); err != nil {
					endings <- ending{cmd, err}
					return
				}
			}
		}()
	}
	harness.WaitFor(t, "load", func() bool { return m.fsm.applyCalls() > 2*callers })
	must(t, m.raft.Shutdown().Error())

	applied := m.fsm.all()
	for range callers {
		if e := harness.Receive(t, "a caller", endings); !errors.Is(e.err, raftonce.ErrNotApplied) {
			wantOutcome(t, e.err, raftonce.ErrUnknownOutcome)
		} else if slices.Contains(applied, e.cmd) {
			t.Fatalf("%s applied, and its caller heard: %v", e.cmd, e.err)
		}
	}
	harness.Receive(t, "the node to stop", m.node.Done())
	if err := m.node.Err(); !errors.Is(err, raft.ErrRaftShutdown) {
		t.Fatalf("the node stopped with %v", err)
	}
}
