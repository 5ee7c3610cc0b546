package client

import (
	"context"
	"errors"
	"testing"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestFlushAfterCloseReportsWhatAnEarlierSessionLost(t *testing.T) {
	n := newNode(t, welcomeAll)
	c := dialWith(t, Config{Addrs: []string{n.addr}, Reopen: true})
	accept(t, c, 1)
	first := harness.Receive(t, "a connection", n.calls)
	first.wantCommands(1, 1)
	first.send(&wire.Ended{Reason: wire.Expired})

	second := harness.Receive(t, "a connection", n.calls)
	go c.Close()
	expect[*wire.Goodbye](second)
	second.send(&wire.Ended{Reason: wire.Closed})
	harness.Receive(t, "the client to end", c.Done())
	if err := c.Flush(bounded(t)); !errors.Is(err, ack.ErrUnknownOutcome) || !errors.Is(err, wire.ErrSessionExpired) {
		t.Fatalf("Flush gave %v", err)
	}
}

func TestSubscribeSendsNothingOnceItsContextHasEnded(t *testing.T) {
	c := dial(t, newNode(t, welcomeAll).addr)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Subscribe(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("Subscribe gave %v", err)
	}
	// Nobody plays the leader, so this would wait for any command that was accepted.
	must(t, c.Flush(ctx))
}
