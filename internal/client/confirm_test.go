package client

import (
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestClientConfirmsOnEachConnectionWhoseNodeSpeaksProtocol2(t *testing.T) {
	var protocol atomic.Uint64
	protocol.Store(2)
	n := newNodeAs(t, func(client wire.Hello) wire.Hello {
		hello := ours
		hello.Format = min(client.Format, protocol.Load())
		return hello
	}, welcomeAll)
	accept(t, dial(t, n.addr), 1)

	// The leader is by turns of this release and of the first.
	for _, next := range []uint64{0, 2, 0} {
		leader := harness.Receive(t, "a connection", n.calls)
		confirm, confirms := leader.second.(*wire.Confirm)
		if confirms != (protocol.Load() == 2) || confirms && confirm.Epoch != welcome().Epoch {
			t.Fatalf("in protocol %d, the client began with %T %[2]v", protocol.Load(), leader.second)
		}
		leader.wantCommands(1, 1) // with no answer to wait for
		protocol.Store(next)
		must(t, leader.link.Close())
	}
}
