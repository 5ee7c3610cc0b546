package replica_test

import (
	"runtime"
	"testing"

	"github.com/raftonce/raftonce/fsm"
)

// The client collects one reply at a time, so one command of each batch runs, and the rest find the window full.
func TestRepliesOfBatchesThatAreCutShortTakeNoMoreMemoryThanTheWindowAllows(t *testing.T) {
	const window, replyBytes = 512, 100
	n := blankNode(t, &list{apply: func(*fsm.Context, []byte) ([]byte, error) { return make([]byte, replyBytes), nil }})
	wide := settings
	wide.WindowCommands, wide.WindowBytes = 4096, window*(replyBytes+2)
	n.commit(&wide)
	s, commands := n.open(1), make([]string, window)
	before := liveBytes()
	n.commit(batch(s, 0, 1, commands...))
	for floor := uint64(1); floor <= window; floor++ {
		n.commit(batch(s, floor, floor+window, commands...))
	}
	n.log, n.service.commands = nil, nil
	if held := int(liveBytes() - before); held > 4*wide.WindowBytes {
		t.Errorf("a window of %d bytes holds on to %d", wide.WindowBytes, held)
	}
	runtime.KeepAlive(n)
}
