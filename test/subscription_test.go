package test

import (
	"testing"

	"github.com/raftonce/raftonce"
)

func TestSubscriptionHasEndedWhenCloseReturns(t *testing.T) {
	t.Parallel()
	client := dial(t, startAlone(t, raftonce.Config{Service: newScript()}).Addr())
	for range 20 {
		subscription := subscribe(t, client)
		perform(t, client, sends(client, "read", "dropped", "dropped")...)
		wantEvents(t, subscription, "read")
		subscription.Close()
		wantCause(t, subscription.Err(), raftonce.ErrClosed)
		wantEnd(t, subscription, raftonce.ErrClosed)
		subscription.Close()
	}
}

func TestFlushInAnOutageDoesNotWaitForASubscriptionToEnd(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	client := dial(t, node.Addr())
	subscription := subscribe(t, client)
	submit(t, client, "acked", "1")
	must(t, node.Close())
	subscription.Close()
	must(t, client.Flush(ended(t)))
	must(t, client.Close())
	must(t, client.Flush(ended(t)))
}
