package test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// The client's one address is a name with two records, taken in turn. One has gone to a node of an
// unrelated cluster. Nothing is restored, and its own cluster is up all along.
func TestClientStaysWithItsClusterBehindANameThatAlsoLeadsToAnother(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"NewClient", "Reopen"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			strangers := newScript()
			own, other := startAlone(t, raftonce.Config{Service: newScript()}), startAlone(t, raftonce.Config{Service: strangers})
			var (
				stale atomic.Bool
				turn  atomic.Int64
			)
			cfg := raftonce.ClientConfig{Addrs: []string{"name:1"}, Reopen: kind == "Reopen", Logger: onceOnExpiry(func() { stale.Store(true) })}
			cfg.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
				switch {
				case addr != "name:1": // the members' own addresses are not for clients
					return nil, &net.OpError{Op: "dial", Err: errors.New("no route")}
				case stale.Load() && turn.Add(1)%2 == 1:
					return new(net.Dialer).DialContext(ctx, "tcp", other.Addr())
				}
				return new(net.Dialer).DialContext(ctx, "tcp", own.Addr())
			}
			var client *raftonce.Client
			if cfg.Reopen {
				client = dialWith(t, cfg)
			} else {
				client = serverClient(t, cfg)
			}
			submitAgain(t, client, "pay", "1")
			expireSessions(t, own)
			harness.WaitFor(t, "the expiry", func() bool { _, _ = client.Query(brief(t), []byte("count")); return stale.Load() })
			if count, err := awaitCount(t, client); err != nil || string(count) != "1" {
				t.Errorf("after an ack, a query counts %q, with the error %v", count, err)
			}
			_, _ = client.Submit(bounded(t), []byte("pay"), raftonce.WithKey("pay"))
			if ran := strangers.all(); len(ran) > 0 {
				t.Errorf("the repeat of a key has run in another cluster: %q", ran)
			}
		})
	}
}
