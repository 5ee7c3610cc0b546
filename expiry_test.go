package raftonce_test

import (
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/wire"
)

// With no session left there are no ticks, and so no entry for a keep-alive to ride on.
func TestKeepAliveLearnsThatTheLastSessionHasEnded(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList(), SessionTTL: 50 * time.Millisecond})
	// The leader announces an end only on a connection that has been used.
	raw := rawOpen(t, node.Addr())
	await(t, "the session to expire", func() bool { return node.Status().Sessions == 0 })

	raw.send(&wire.Ping{})
	raw.wantHangUp()
	_, verdict := rawGreet(t, node.Addr(), &wire.Resume{Session: raw.session})
	if reason := as[*wire.Ended](t, verdict).Reason; reason != wire.Expired {
		t.Fatalf("the reason is %d; want Expired", reason)
	}
}
