package test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// routes says where each of a client's addresses leads. Any other leads nowhere.
type routes struct{ to, slow sync.Map }

func (r *routes) dial(ctx context.Context, addr string) (net.Conn, error) {
	if _, slow := r.slow.Load(addr); slow {
		elapse(150 * time.Millisecond)
	}
	if node, ok := r.to.Load(addr); ok {
		return new(net.Dialer).DialContext(ctx, "tcp", node.(*raftonce.Node).Addr())
	}
	return nil, &net.OpError{Op: "dial", Err: errors.New("no route")}
}

func serverClient(t *testing.T, cfg raftonce.ClientConfig) *raftonce.Client {
	client, err := raftonce.NewClient(cfg)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func restoredFrom(t *testing.T, node *raftonce.Node) *raftonce.Node {
	cfg := raftonce.Config{ID: "restored", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: newScript(), Logger: quiet}
	must(t, raftonce.Restore(cfg, bytes.NewReader(takeBackup(t, node)), nil))
	return startAlone(t, cfg)
}

func awaitCount(t *testing.T, client *raftonce.Client) (count []byte, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for count, err = client.Query(ctx, []byte("count")); err != nil && ctx.Err() == nil && client.Err() == nil; {
		count, err = client.Query(ctx, []byte("count"))
	}
	return count, err
}

// repeatAtHome repeats the key "pay", which the client's own cluster must answer, and not that of strangers.
func repeatAtHome(t *testing.T, client *raftonce.Client, strangers script) {
	t.Helper()
	submitAgain(t, client, "pay", "1")
	if ran := strangers.all(); len(ran) > 0 {
		t.Errorf("the repeat of a key has run in another cluster: %q", ran)
	}
}

func onceOnExpiry(f func()) *slog.Logger {
	var once sync.Once
	return slog.New(slog.NewTextHandler(onLog(func(line string) {
		if strings.Contains(line, "opening a new one") {
			once.Do(f)
		}
	}), nil))
}

// As TestClientStaysWithItsClusterAfterAnExpiry, but its own cluster tells it of a restore.
func TestNewClientStaysWithTheClusterThatToldItOfARestore(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"in place", "from a backup"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			strangers, r := newScript(), new(routes)
			own, other := startAlone(t, raftonce.Config{Service: newScript()}), startAlone(t, raftonce.Config{Service: strangers})
			r.to.Store("a:1", own)
			r.slow.Store("a:1", true)
			client := serverClient(t, raftonce.ClientConfig{Addrs: []string{"a:1", "b:1"}, Logger: quiet, Dial: r.dial})
			submitAgain(t, client, "pay", "1")
			submitAgain(t, client, "pay more", "2")
			r.to.Store("b:1", other)
			if how == "in place" {
				meta, snapshot := snapshotOf(t, own.Raft())
				must(t, own.Raft().Restore(meta, bytes.NewReader(snapshot), patience))
			} else {
				r.to.Store("a:1", restoredFrom(t, own))
				must(t, own.Close())
			}
			harness.WaitFor(t, "a second session", func() bool { _, _ = client.Query(brief(t), []byte("count")); return client.Stats().Sessions == 2 })
			if count, err := client.Query(bounded(t), []byte("count")); err != nil || string(count) != "2" {
				t.Errorf("the restored state has two commands, and a query counts %q, with the error %v", count, err)
			}
			repeatAtHome(t, client, strangers)
		})
	}
}

// The cluster is lost while the client is between sessions. It is restored at one of the client's two addresses.
func TestClientWithNoSessionHearsOfARestoreThoughOneAddressIsDead(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"NewClient", "Reopen"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			own, r := startAlone(t, raftonce.Config{Service: newScript()}), new(routes)
			r.to.Store("a:1", own)
			var cut atomic.Bool
			cfg := raftonce.ClientConfig{Addrs: []string{"a:1", "b:1"}, Dial: r.dial, Reopen: kind == "Reopen",
				Logger: onceOnExpiry(func() { r.to.Clear(); cut.Store(true) })}
			var client *raftonce.Client
			if cfg.Reopen {
				client = dialWith(t, cfg)
			} else {
				client = serverClient(t, cfg)
			}
			submit(t, client, "first", "1")
			expireSessions(t, own)
			harness.WaitFor(t, "the expiry", func() bool { _, _ = client.Query(brief(t), []byte("count")); return cut.Load() })
			restored := restoredFrom(t, own)
			must(t, own.Close())
			r.to.Store("a:1", restored)
			if _, err := awaitCount(t, client); cfg.Reopen != errors.Is(client.Err(), raftonce.ErrRestored) || (err != nil && !cfg.Reopen) {
				t.Errorf("after the restore it has %+v, Err is %v, and a query says %v", client.Stats(), client.Err(), err)
			}
		})
	}
}

// Its seed's machine has gone, and it has worked on with a member that it learnt of. The backup is restored there.
func TestNewClientFollowsARestoreToTheMemberThatToldItOfIt(t *testing.T) {
	t.Parallel()
	own, r := startAlone(t, raftonce.Config{Service: newScript()}), new(routes)
	r.to.Store("seed:1", own)
	var told atomic.Bool
	client := serverClient(t, raftonce.ClientConfig{Addrs: []string{"seed:1"}, Dial: r.dial, Logger: onceOnExpiry(func() { told.Store(true) })})
	submit(t, client, "first", "1")
	r.to.Clear()
	r.to.Store(own.Addr(), restoredFrom(t, own))
	must(t, own.Close())
	if _, err := awaitCount(t, client); err != nil {
		t.Errorf("told of the restore: %t; it has %+v, and a query says %v", told.Load(), client.Stats(), err)
	}
}

// Nothing is restored. Its seed has gone to another cluster, and its own member is out of reach for a second.
func TestBriefOutageAfterAnExpiryIsNoRestore(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"NewClient", "Reopen"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			strangers, r := newScript(), new(routes)
			own, other := startAlone(t, raftonce.Config{Service: newScript()}), startAlone(t, raftonce.Config{Service: strangers})
			r.to.Store("seed:1", own)
			r.to.Store(own.Addr(), own)
			var expired atomic.Bool
			cfg := raftonce.ClientConfig{Addrs: []string{"seed:1"}, Dial: r.dial, Reopen: kind == "Reopen", Logger: onceOnExpiry(func() {
				r.to.Delete(own.Addr())
				time.AfterFunc(time.Second, func() { r.to.Store(own.Addr(), own) })
				expired.Store(true)
			})}
			var client *raftonce.Client
			if cfg.Reopen {
				client = dialWith(t, cfg)
			} else {
				client = serverClient(t, cfg)
			}
			submitAgain(t, client, "pay", "1")
			r.to.Store("seed:1", other)
			expireSessions(t, own)
			harness.WaitFor(t, "the expiry", func() bool { _, _ = client.Query(brief(t), []byte("count")); return expired.Load() })
			if count, err := awaitCount(t, client); err != nil || string(count) != "1" {
				t.Errorf("after an ack and an outage of a second, a query counts %q, with the error %v", count, err)
			}
			repeatAtHome(t, client, strangers)
		})
	}
}

func TestNewClientWithNoSessionFollowsARestoreToItsSeed(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newScript()})
	moving := moverOf(node)
	client, cut := cutOnExpiry(t, moving)
	submit(t, client, "first", "1")
	expireSessions(t, node)
	harness.WaitFor(t, "the expiry", func() bool { _, _ = client.Query(brief(t), []byte("count")); return cut.Load() })

	cfg := raftonce.Config{ID: "restored", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: newScript(), Logger: quiet}
	must(t, raftonce.Restore(cfg, bytes.NewReader(takeBackup(t, node)), nil))
	moving.Store(startAlone(t, cfg))
	must(t, node.Close())
	cut.Store(false)
	if _, err := client.Query(bounded(t), []byte("count")); err != nil {
		t.Fatalf("its only address leads to the restored leader, and it has %+v and the error %v", client.Stats(), err)
	}
}

func TestNewClientKeepsTheMembersItKnowsThroughARestoreInPlace(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{Service: scripts})
	c.MakeLeader("n2")
	cfg := c.ClientConfig("client")
	cfg.Addrs = []string{c.Node("n1").Addr()}
	client, err := raftonce.NewClient(cfg)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	submit(t, client, "a", "1")
	c.Kill("n1")
	submit(t, client, "b", "2")

	leader := c.Node(c.Leader()).Raft()
	taken := leader.Snapshot()
	must(t, taken.Error())
	meta, content, err := taken.Open()
	must(t, err)
	defer func() { _ = content.Close() }()
	must(t, leader.Restore(meta, content, patience))
	wantAnswer(t, c.Dial("other"), "count", "2")

	ctx := bounded(t)
	for _, err = client.Query(ctx, []byte("count")); err != nil && ctx.Err() == nil; {
		_, err = client.Query(ctx, []byte("count"))
	}
	if err != nil {
		t.Fatalf("the leader that told it of the restore is up, and it has %+v and the error %v", client.Stats(), err)
	}
}

// One of the client's addresses has gone to a node of another cluster. Its own is up all along, only slow to connect to.
func TestClientStaysWithItsClusterAfterAnExpiry(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T, raftonce.ClientConfig) *raftonce.Client{
		"Reopen": func(t *testing.T, cfg raftonce.ClientConfig) *raftonce.Client {
			cfg.Reopen = true
			return dialWith(t, cfg)
		},
		"NewClient": func(t *testing.T, cfg raftonce.ClientConfig) *raftonce.Client {
			client, err := raftonce.NewClient(cfg)
			must(t, err)
			t.Cleanup(func() { _ = client.Close() })
			return client
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			strangers := newScript()
			own, other := startAlone(t, raftonce.Config{Service: newScript()}), startAlone(t, raftonce.Config{Service: strangers})
			var reused atomic.Bool
			client := open(t, raftonce.ClientConfig{Addrs: []string{"a:1", "b:1"}, Logger: quiet, Dial: func(ctx context.Context, addr string) (net.Conn, error) {
				switch {
				case addr != "b:1":
					elapse(150 * time.Millisecond)
					return new(net.Dialer).DialContext(ctx, "tcp", own.Addr())
				case reused.Load():
					return new(net.Dialer).DialContext(ctx, "tcp", other.Addr())
				}
				return nil, &net.OpError{Op: "dial", Err: errors.New("no route")}
			}})
			submitAgain(t, client, "pay", "1")
			submitAgain(t, client, "pay more", "2")
			reused.Store(true)
			expireSessions(t, own)
			harness.WaitFor(t, "a second session", func() bool { _, _ = client.Query(brief(t), []byte("count")); return client.Stats().Sessions == 2 })

			if count, err := client.Query(bounded(t), []byte("count")); err != nil || string(count) != "2" {
				t.Errorf("after two acks, a query counts %q, with the error %v", count, err)
			}
			repeatAtHome(t, client, strangers)
		})
	}
}
