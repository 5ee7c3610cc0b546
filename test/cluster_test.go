package test

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

// startCluster starts three nodes. Unless cfg says otherwise, each runs a list,
// and no session expires.
func startCluster(t *testing.T, cfg clustertest.Config) *clustertest.Cluster {
	t.Helper()
	if cfg.Service == nil {
		cfg.Service = func(string) raftonce.Service { return newList() }
	}
	configure := cfg.Configure
	cfg.Configure = func(c *raftonce.Config) {
		c.SessionTTL = time.Hour
		if configure != nil {
			configure(c)
		}
	}
	return clustertest.Start(t, cfg)
}

// startSteadyCluster returns a cluster whose leader a busy machine cannot
// unseat, for a rawClient, which would not follow.
func startSteadyCluster(t *testing.T) (c *clustertest.Cluster, leader string) {
	t.Helper()
	const slow = 20 * time.Second
	c = startCluster(t, clustertest.Config{Configure: func(c *raftonce.Config) {
		if c.ID != "n1" { // which must call the first election
			c.TuneRaft = func(c *raft.Config) { c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = slow, slow, slow }
		}
	}})
	c.MakeLeader("n2")
	timeouts := c.Node("n1").Raft().ReloadableConfig()
	timeouts.HeartbeatTimeout, timeouts.ElectionTimeout = slow, slow
	must(t, c.Node("n1").Raft().ReloadConfig(timeouts))
	return c, "n2"
}

func withTTL(ttl time.Duration) func(*raftonce.Config) {
	return func(c *raftonce.Config) { c.SessionTTL = ttl }
}

func listOf(c *clustertest.Cluster, id string) *list { return c.Service(id).(*list) }

// wantEverywhere checks that the replicas are identical, and have these items.
func wantEverywhere(t *testing.T, c *clustertest.Cluster, want ...string) {
	t.Helper()
	must(t, c.CheckReplicas())
	for _, id := range c.IDs() {
		wantItems(t, listOf(c, id), want...)
	}
}

// carries reports whether rpc has cmd among its entries.
func carries(rpc clustertest.RPC, cmd string) bool {
	request, ok := rpc.Request.(*raft.AppendEntriesRequest)
	return ok && slices.ContainsFunc(request.Entries, func(l *raft.Log) bool { return bytes.Contains(l.Data, []byte(cmd)) })
}

var (
	pass  = clustertest.Fate{}
	sever = clustertest.Fate{Drop: true, HangUp: true}
)

// loseAck loses a client's next ack, and lets it hear from no leader until
// reconnect is called.
func loseAck(c *clustertest.Cluster, client string) (lost <-chan struct{}, reconnect func()) {
	signal := make(chan struct{})
	lose := sync.OnceFunc(func() { close(signal) })
	return signal, c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Client == client && (f.Kind == "Acks" || (f.Kind == "Welcome" && isClosed(signal))) {
			lose()
			return sever
		}
		return pass
	})
}

// trap keeps the first leader that tries to replicate a command from committing it.
type trap struct {
	victim atomic.Pointer[string]
	sprung chan struct{}
	remove func()
}

// setTrap lets cmd reach as many followers as given, and loses their answers.
func setTrap(c *clustertest.Cluster, cmd string, followers int) *trap {
	tr := &trap{sprung: make(chan struct{})}
	spring := sync.OnceFunc(func() { close(tr.sprung) })
	tr.remove = c.OnRPC(func(rpc clustertest.RPC) clustertest.Fate {
		if !carries(rpc, cmd) {
			return pass
		}
		tr.victim.CompareAndSwap(nil, &rpc.From)
		reached := slices.Contains(c.IDs(rpc.From)[:followers], rpc.To)
		if rpc.From != *tr.victim.Load() || (reached && rpc.Response == nil) {
			return pass
		}
		if reached || followers == 0 {
			spring()
		}
		return clustertest.Fate{Drop: true}
	})
	return tr
}

func (tr *trap) awaitVictim(t *testing.T) string {
	t.Helper()
	harness.Receive(t, "a leader to replicate the command", tr.sprung)
	return *tr.victim.Load()
}

// streamWindow keeps a stream from filling the log, and the machine's cores.
const streamWindow = 16

func withStreamWindow(c *raftonce.Config) { c.Limits.WindowCommands = streamWindow }

// stream keeps a client's window full, with no retry code.
type stream struct {
	t        *testing.T
	accepted atomic.Int64
	stop     context.CancelFunc
	result   chan []*raftonce.Pending
}

// startStream submits command(1), command(2) and so on.
func startStream(t *testing.T, client *raftonce.Client, command func(n int) string) *stream {
	ctx, stop := context.WithCancel(t.Context())
	s := &stream{t: t, stop: stop, result: make(chan []*raftonce.Pending, 1)}
	go func() {
		var pendings []*raftonce.Pending
		for {
			pending, err := client.SubmitAsync(ctx, []byte(command(len(pendings)+1)))
			if err != nil {
				s.result <- pendings
				return
			}
			pendings = append(pendings, pending)
			s.accepted.Add(1)
		}
	}()
	return s
}

// awaitProgress returns when commands that are yet to be accepted have been acked.
func (s *stream) awaitProgress() {
	s.t.Helper()
	target := s.accepted.Load() + 3*streamWindow
	harness.WaitFor(s.t, "the stream to move on", func() bool { return s.accepted.Load() >= target })
}

// end returns all that was accepted.
func (s *stream) end() []*raftonce.Pending {
	s.t.Helper()
	s.stop()
	return harness.Receive(s.t, "the stream to end", s.result)
}
