package test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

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

// detour is a client's Dial that goes where route says, and can cut its last connection.
type detour struct {
	route func(addr string) (string, error)
	last  atomic.Pointer[net.Conn]
}

func (d *detour) dial(ctx context.Context, addr string) (net.Conn, error) {
	to, err := d.route(addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Err: err}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	d.last.Store(&conn)
	return conn, err
}

// reconnect returns when the client has its second connection.
func (d *detour) reconnect(t *testing.T, client *raftonce.Client) {
	t.Helper()
	must(t, (*d.last.Load()).Close())
	harness.WaitFor(t, "a connection", func() bool { s := client.Stats(); return s.Sessions+s.Reconnects > 1 })
}

// The cluster has one member, whose address is the client's only one. That name has a second record,
// of an unrelated cluster, which two dials in a row reach. The client's own cluster is up all along.
func TestNewClientStaysWithALoneMemberWhoseNameAlsoLeadsToAnotherCluster(t *testing.T) {
	t.Parallel()
	strangers := newScript()
	own, other := startAlone(t, raftonce.Config{Service: newScript()}), startAlone(t, raftonce.Config{Service: strangers})
	var astray atomic.Int64
	d := &detour{route: func(addr string) (string, error) {
		if astray.Add(-1) >= 0 {
			return other.Addr(), nil
		}
		return addr, nil
	}}
	client := serverClient(t, raftonce.ClientConfig{Addrs: []string{own.Addr()}, Logger: quiet, Dial: d.dial})
	submitAgain(t, client, "pay", "1")
	astray.Store(2)
	d.reconnect(t, client)
	repeatAtHome(t, client, strangers)
}

// One seed has gone to another cluster for good. The own member is out of reach for a while, and then
// its name leads astray for one dial. So that address has not led elsewhere for a second.
func TestNewClientStaysUnlessEveryAddressHasLedElsewhereForASecond(t *testing.T) {
	t.Parallel()
	strangers := newScript()
	own, other := startAlone(t, raftonce.Config{Service: newScript()}), startAlone(t, raftonce.Config{Service: strangers})
	var (
		began  atomic.Pointer[time.Time]
		astray atomic.Int64
	)
	d := &detour{route: func(addr string) (string, error) {
		switch since := began.Load(); {
		case since == nil:
		case addr == "seed:1":
			return other.Addr(), nil
		case time.Since(*since) < 3*time.Second:
			return "", errors.New("no route")
		case astray.Add(1) == 1:
			return other.Addr(), nil
		}
		return own.Addr(), nil
	}}
	client := serverClient(t, raftonce.ClientConfig{Addrs: []string{"seed:1"}, Logger: quiet, Dial: d.dial})
	submitAgain(t, client, "pay", "1")
	now := time.Now()
	began.Store(&now)
	d.reconnect(t, client)
	repeatAtHome(t, client, strangers)
}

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
			repeatAtHome(t, client, strangers)
		})
	}
}
