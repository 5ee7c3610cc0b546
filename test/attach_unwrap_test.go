package test

import (
	"io"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
)

// unwrappingFSM takes raft's counting reader off where there is one, as raft.ReadCloserWrapper invites it to.
type unwrappingFSM struct{ *ownFSM }

func (f unwrappingFSM) Restore(r io.ReadCloser) error {
	if wrapper, ok := r.(raft.ReadCloserWrapper); ok {
		r = wrapper.WrappedReadCloser()
	}
	return f.ownFSM.Restore(r)
}

func TestAnFSMThatUnwrapsItsReaderRestartsAfterEnable(t *testing.T) {
	t.Parallel()
	c := &ownCluster{wrap: func(f *ownFSM) raft.FSM { return fsm.Wrap(unwrappingFSM{f}, fsm.WithLogger(quiet)) }}
	leader := c.enabled(t, 1)
	first := applyKeyed(t, leader.node, "pay", "k")
	must(t, leader.raft.Snapshot().Error())
	c.stop(leader)
	must(t, c.start(leader))
	wantReplayOf(t, applyKeyed(t, c.elect().node, "pay", "k"), first)
}
