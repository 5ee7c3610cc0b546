package test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// wantRefusal checks that Start refuses a sound Config once spoil has changed it.
func wantRefusal(t *testing.T, spoil func(*raftonce.Config), mentions ...string) {
	t.Helper()
	cfg := raftonce.Config{ID: "a", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: newList(), Logger: quiet}
	spoil(&cfg)
	node, err := raftonce.Start(cfg)
	if err == nil {
		_ = node.Close()
		t.Fatal("Start took the Config")
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Errorf("the error %q does not mention %q", err, mention)
		}
	}
}

func TestStartNamesTheFieldThatIsWrong(t *testing.T) {
	t.Parallel()
	type config = raftonce.Config
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	taken, held := listen(t).Addr().String(), t.TempDir()
	startAlone(t, config{Dir: held, Service: newList()})
	peers := func(pairs ...string) func(*config) {
		return func(c *config) {
			c.Peers = map[string]string{}
			for i := 0; i < len(pairs); i += 2 {
				c.Peers[pairs[i]] = pairs[i+1]
			}
		}
	}

	for _, c := range []struct {
		field, fault string
		spoil        func(*config)
	}{
		{"ID", "empty", func(c *config) { c.ID = "" }},
		{"ID", "padded", func(c *config) { c.ID = "a " }},
		{"ID", "not text", func(c *config) { c.ID = "a\x00b" }},
		{"ID", "long", func(c *config) { c.ID = strings.Repeat("a", 257) }},
		{"Addr", "empty", func(c *config) { c.Addr = "" }},
		{"Addr", "no port", func(c *config) { c.Addr = "127.0.0.1" }},
		{"Addr", "a URL", func(c *config) { c.Addr = "tcp://127.0.0.1:0" }},
		{"Addr", "in use", func(c *config) { c.Addr = taken }},
		{"Dir", "empty", func(c *config) { c.Dir = "" }},
		{"Dir", "a file", func(c *config) { c.Dir = file }},
		{"Dir", "in use", func(c *config) { c.Dir = held }},
		{"Service", "nil", func(c *config) { c.Service = nil }},
		{"Service", "a nil pointer", func(c *config) { c.Service = (*list)(nil) }},
		{"Peers", "empty off loopback", func(c *config) { c.Addr = ":0" }},
		{"Peers", "without this node", peers("b", taken)},
		{"Peers", "an address twice", peers("a", taken, "b", " "+taken)},
		{"Peers", "an empty ID", peers("a", taken, "", "localhost"+taken[len("127.0.0.1"):])},
		{"Peers", "port 0", peers("a", "127.0.0.1:0")},
		{"Peers", "no host", peers("a", ":7000")},
		{"SessionTTL", "negative", func(c *config) { c.SessionTTL = -time.Second }},
		{"SessionTTL", "with no unit", func(c *config) { c.SessionTTL = 30 }},
		{"Limits.MaxMessageBytes", "large", func(c *config) { c.Limits.MaxMessageBytes = 8<<20 + 1 }},
		{"Limits.MaxSessions", "negative", func(c *config) { c.Limits.MaxSessions = -1 }},
		{"Limits.WindowCommands", "large", func(c *config) { c.Limits.WindowCommands = 1<<16 + 1 }},
		{"Limits.WindowBytes", "negative", func(c *config) { c.Limits.WindowBytes = -1 }},
		{"Limits.MaxBacklogBytes", "negative", func(c *config) { c.Limits.MaxBacklogBytes = -1 }},
	} {
		t.Run(c.field+" "+c.fault, func(t *testing.T) { wantRefusal(t, c.spoil, "Config."+c.field) })
	}
}

func TestStartRefusesAnUnsafeRaftSettingByName(t *testing.T) {
	t.Parallel()
	for setting, tune := range map[string]func(*raft.Config){
		"LocalID":                  func(c *raft.Config) { c.LocalID = "other" },
		"ProtocolVersion":          func(c *raft.Config) { c.ProtocolVersion = 2 },
		"NoSnapshotRestoreOnStart": func(c *raft.Config) { c.NoSnapshotRestoreOnStart = true },
		"BatchApplyCh":             func(c *raft.Config) { c.BatchApplyCh = true },
		"ShutdownOnRemove":         func(c *raft.Config) { c.ShutdownOnRemove = true },
		"HeartbeatTimeout":         func(c *raft.Config) { c.HeartbeatTimeout = 0 },
		"LeaderLeaseTimeout":       func(c *raft.Config) { c.LeaderLeaseTimeout = time.Hour },
	} {
		t.Run(setting, func(t *testing.T) {
			wantRefusal(t, func(c *raftonce.Config) { c.TuneRaft = tune }, "Config.TuneRaft", setting)
		})
	}
}

func TestStartThatFailsReleasesWhatItHeld(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	wantRefusal(t, func(c *raftonce.Config) { c.Listener, c.ID = listener, "" })
	if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the listener was left open: closing it gave %v", err)
	}

	dir := t.TempDir()
	wantRefusal(t, func(c *raftonce.Config) { c.Dir, c.Addr = dir, listen(t).Addr().String() })
	submit(t, dial(t, startAlone(t, raftonce.Config{ID: "a", Dir: dir, Service: newList()}).Addr()), "a", "1")
}

func TestDialNamesAddrsThatAreWrong(t *testing.T) {
	t.Parallel()
	for _, addrs := range [][]string{nil, {""}, {"127.0.0.1"}, {"http://127.0.0.1:7000"}, {"127.0.0.1:0"}} {
		_, err := raftonce.Dial(ended(t), raftonce.ClientConfig{Addrs: addrs})
		if err == nil || !strings.Contains(err.Error(), "ClientConfig.Addrs") {
			t.Errorf("for %q, got the error %v", addrs, err)
		}
	}
}

func TestDialThatFindsNoLeaderSaysWhomItTried(t *testing.T) {
	t.Parallel()
	silent := listen(t).Addr().String()
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	_, err := raftonce.Dial(ctx, raftonce.ClientConfig{
		Addrs: []string{silent},
		Dial: func(_ context.Context, addr string) (net.Conn, error) {
			defer cancel()
			return net.Dial("tcp", addr)
		},
	})
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), silent) {
		t.Fatalf("got the error %v", err)
	}
}

// deaf is a connection that has no deadlines, as some tunnels give.
type deaf struct{ net.Conn }

func (deaf) SetReadDeadline(time.Time) error { return nil }

type deafListener struct{ net.Listener }

func (l deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return deaf{conn}, err
}

func TestListenerWhoseConnectionsHaveNoDeadlinesServesClients(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList(), Listener: deafListener{listen(t)}})
	submit(t, dial(t, node.Addr()), "a", "1")
}
