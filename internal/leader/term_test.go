package leader

import "testing"

func TestAConnectionThatEndsLeavesTheQueueOfTurns(t *testing.T) {
	gone, stays := &conn{hasTurn: true}, &conn{hasTurn: true}
	stalled := &term{turns: []*conn{gone, stays}}
	stalled.forget(gone)
	if len(stalled.turns) != 1 || stalled.turns[0] != stays {
		t.Errorf("%d connections wait for a turn; want only the one that stays", len(stalled.turns))
	}
}
