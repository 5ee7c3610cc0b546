package test

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// The operator restores a backup, is not content with the result, and restores it again. Both
// clusters descend from the client's first, and neither from the other.
func TestNewClientFollowsASecondRestoreOfOneBackup(t *testing.T) {
	t.Parallel()
	node, r := startAlone(t, raftonce.Config{Service: newScript()}), new(routes)
	r.to.Store("a:1", node)
	client := serverClient(t, raftonce.ClientConfig{Addrs: []string{"a:1"}, Dial: r.dial, Logger: quiet})
	submit(t, client, "first", "1")
	backup, used := takeBackup(t, node), []string{"a:1"}
	for restores := 1; restores <= 2; restores++ {
		cfg := raftonce.Config{ID: "restored", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: newScript(), Logger: quiet}
		must(t, raftonce.Restore(cfg, bytes.NewReader(backup), nil))
		used = append(used, node.Addr())
		must(t, node.Close())
		node = startAlone(t, cfg)
		for _, addr := range used { // each restore is on the same machine
			r.to.Store(addr, node)
		}
		if count, err := awaitCount(t, client); err != nil || string(count) != "1" {
			t.Fatalf("after restore %d it has %+v, Err is %v, and a query gives %q and %v", restores, client.Stats(), client.Err(), count, err)
		}
	}
}

// The dead address could be of the client's own cluster, so it waits, and says what it has met.
func TestNewClientWarnsOfAnotherClusterThatItDoesNotJoin(t *testing.T) {
	t.Parallel()
	own, r, logged := startAlone(t, raftonce.Config{Service: newScript()}), new(routes), new(townLog)
	r.to.Store("a:1", own)
	client := serverClient(t, raftonce.ClientConfig{Addrs: []string{"a:1", "b:1"}, Dial: r.dial, Logger: logged.logger()})
	submit(t, client, "first", "1")
	r.to.Store("a:1", startAlone(t, raftonce.Config{Service: newScript()}))
	must(t, own.Close())
	logged.await(t, "of another cluster")
	if stats := client.Stats(); stats.Sessions != 1 {
		t.Errorf("the client has %+v", stats)
	}
}

// The cluster has one member, whose address is the client's only one. That name has a second record,
// of an unrelated cluster, which two dials in a row reach. The client's own cluster is up all along.
func TestNewClientStaysWithALoneMemberWhoseNameAlsoLeadsToAnotherCluster(t *testing.T) {
	t.Parallel()
	strangers := newScript()
	own, other := startAlone(t, raftonce.Config{Service: newScript()}), startAlone(t, raftonce.Config{Service: strangers})
	var (
		astray atomic.Int64
		last   atomic.Pointer[net.Conn]
	)
	client := serverClient(t, raftonce.ClientConfig{Addrs: []string{own.Addr()}, Logger: quiet, Dial: func(ctx context.Context, addr string) (net.Conn, error) {
		if astray.Add(-1) >= 0 {
			addr = other.Addr()
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		last.Store(&conn)
		return conn, err
	}})
	submitAgain(t, client, "pay", "1")
	astray.Store(2)
	must(t, (*last.Load()).Close())
	harness.WaitFor(t, "a connection", func() bool { s := client.Stats(); return s.Sessions+s.Reconnects > 1 })
	_, _ = client.Submit(bounded(t), []byte("pay"), raftonce.WithKey("pay"))
	if ran := strangers.all(); len(ran) > 0 {
		t.Errorf("the repeat of a key has run in another cluster: %q", ran)
	}
}
