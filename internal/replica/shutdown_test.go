package replica_test

import (
	"errors"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestOnceRaftIsShutDownOnlyTheVeryNextEntryApplies(t *testing.T) {
	for name, story := range map[string]struct {
		before func(*node)
		left   bool
	}{
		"the next":            {func(n *node) { n.NoteShutdown() }, false},
		"a jump while it ran": {func(n *node) { n.index++; n.commit(); n.NoteShutdown() }, false},
		"a jump":              {func(n *node) { n.NoteShutdown(); n.index++ }, true},
		// The snapshot's index may be of another cluster's log.
		"the first after a snapshot": {func(n *node) { n.load(n.save()); n.NoteShutdown() }, true},
	} {
		n := newNode(t, new(list))
		story.before(n)
		for range 2 {
			refusal, _ := n.applyData(harness.Entry(new(wire.Entry))).(error)
			if applied := n.Progress().Index == n.index; applied == story.left || errors.Is(refusal, replica.ErrLeftOver) != story.left || n.Err() != nil {
				t.Errorf("%s: it has applied: %t, with the error %v, and the machine says: %v", name, applied, refusal, n.Err())
			}
		}
	}
}
