package test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// newClient reaches whichever node m has, if any.
func (m *mover) newClient(t *testing.T) *raftonce.Client {
	t.Helper()
	client, err := raftonce.NewClient(raftonce.ClientConfig{
		Addrs: []string{"127.0.0.1:1"}, Logger: quiet,
		Dial: func(ctx context.Context, _ string) (net.Conn, error) {
			if node := m.Load(); node != nil {
				return new(net.Dialer).DialContext(ctx, "tcp", node.Addr())
			}
			return nil, errors.New("nothing is up")
		},
	})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// submitAgain does what the caller of a server does, until the command has a reply.
func submitAgain(t *testing.T, client *raftonce.Client, cmd, want string) {
	t.Helper()
	reply, err := client.Submit(bounded(t), []byte(cmd), raftonce.WithKey(cmd))
	if errors.Is(err, raftonce.ErrSessionExpired) {
		reply, err = client.Submit(bounded(t), []byte(cmd), raftonce.WithKey(cmd))
	}
	if err != nil || string(reply) != want {
		t.Fatalf("got the reply %q and the error %v; want %q", reply, err, want)
	}
}

func TestNewClientStartsBeforeItsClusterAndOutlivesAnExpiryAndARestore(t *testing.T) {
	t.Parallel()
	moving := new(mover)
	client := moving.newClient(t)
	_, err := client.Submit(brief(t), []byte("too early"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.DeadlineExceeded)
	_, err = client.Query(brief(t), []byte("count"))
	wantOutcome(t, err, raftonce.ErrNotApplied, context.DeadlineExceeded)
	if stats := client.Stats(); stats != (raftonce.ClientStats{}) || client.Session() != 0 {
		t.Fatalf("with no cluster it has the session %d and %+v", client.Session(), stats)
	}

	node := startAlone(t, raftonce.Config{Service: newScript()})
	moving.Store(node)
	submit(t, client, "first", "1")
	expireSessions(t, node)
	submitAgain(t, client, "after the expiry", "2")

	saved := takeBackup(t, node)
	submit(t, client, "lost in the restore", "3")
	must(t, node.Close())
	cfg := raftonce.Config{ID: "restored", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: newScript(), Logger: quiet}
	must(t, raftonce.Restore(cfg, bytes.NewReader(saved), nil))
	moving.Store(startAlone(t, cfg))
	submitAgain(t, client, "after the restore", "3")
	submitAgain(t, client, "after the expiry", "2")
	if stats := client.Stats(); stats.Sessions != 3 || client.Err() != nil {
		t.Fatalf("it has %+v, and the error %v", stats, client.Err())
	}
}

func TestNewClientThatNeverHadASessionCloses(t *testing.T) {
	t.Parallel()
	client, ctx, failed := new(mover).newClient(t), bounded(t), make(chan error, 1)
	go func() {
		_, err := client.Submit(ctx, nil)
		failed <- err
	}()
	must(t, client.Flush(ctx))
	must(t, client.Close())
	wantOutcome(t, harness.Receive(t, "the call to end", failed), raftonce.ErrNotApplied, raftonce.ErrClosed)
	wantCause(t, client.Err(), raftonce.ErrClosed)
}

func TestNewClientRefusesANameAndNoAddress(t *testing.T) {
	t.Parallel()
	_, err := raftonce.NewClient(raftonce.ClientConfig{Addrs: []string{"127.0.0.1:1"}, Name: "importer"})
	wantMention(t, err, "use Dial")
	_, err = raftonce.NewClient(raftonce.ClientConfig{})
	wantMention(t, err, "Addrs")
}

// The window, and not the key, answers a command that is sent again. It must know which of them were replays.
func TestReplayedTellsOfTheKeyAndNotOfAResend(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{})
	client, ctx := c.Dial("client"), bounded(t)
	for _, wantReplayed := range []bool{false, true} {
		before := client.Stats()
		lost, reconnect := loseAck(c, "client")
		pending, err := client.SubmitAsync(ctx, []byte("pay"), raftonce.WithKey("order"))
		must(t, err)
		harness.Receive(t, "the ack to be lost", lost)
		if pending.Replayed() || client.Stats().InFlight != 1 {
			t.Errorf("with no ack, Replayed is %t and the client has %+v", pending.Replayed(), client.Stats())
		}
		leader := c.Leader()
		c.Kill(leader)
		reconnect()
		if wantReply(t, pending, "1"); pending.Replayed() != wantReplayed {
			t.Errorf("Replayed is %t", pending.Replayed())
		}
		if s := client.Stats(); s.Sessions != 1 || s.Reconnects <= before.Reconnects || s.Resends <= before.Resends || s.InFlight != 0 {
			t.Errorf("after %+v and a failover, the client has %+v", before, s)
		}
		c.Restart(leader)
	}
	wantEverywhere(t, c, "pay")
}

func TestStatsOfAnUndisturbedClientShowNoResend(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	client := dial(t, node.Addr())
	wantPositions(t, acceptAll(t, client, numbered("c", 100)), 1)
	if got, want := client.Stats(), (raftonce.ClientStats{Connected: true, Sessions: 1}); got != want {
		t.Errorf("got %+v; want %+v", got, want)
	}
	must(t, node.Close())
	harness.WaitFor(t, "the client to notice", func() bool { return !client.Stats().Connected })
}
