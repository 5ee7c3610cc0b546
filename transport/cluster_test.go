package transport_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/transport"
)

// list is a service that appends each command, and replies with its position.
type list struct {
	restoring sync.Mutex // held by a test to make Restore slow

	mu       sync.Mutex
	commands []string
	restores int // that have started
}

func (l *list) Apply(_ *fsm.Context, cmd []byte) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.commands = append(l.commands, string(cmd))
	return []byte(strconv.Itoa(len(l.commands))), nil
}

func (l *list) Snapshot() (io.WriterTo, error) {
	commands, _ := l.state()
	return strings.NewReader(strings.Join(commands, " ")), nil
}

func (l *list) Restore(r io.Reader) error {
	l.mu.Lock()
	l.restores++
	l.mu.Unlock()
	l.restoring.Lock()
	defer l.restoring.Unlock()

	state, err := io.ReadAll(r)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.commands = strings.Fields(string(state))
	return err
}

func (l *list) state() (commands []string, restores int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.commands), l.restores
}

// node is raft on Bolt and TCP, running a list.
type node struct {
	*raft.Raft
	*link
	guard   *transport.Guard
	stable  raft.StableStore
	service list
	machine *replica.Machine
}

// cluster is three nodes whose timeouts are an hour long. So there is no
// election and no heartbeat but those that a test asks for, however slow the
// machine is.
type cluster struct {
	network
	t       *testing.T
	a, b, c *node
	session wire.Session
}

type options struct {
	unguarded bool
	unwatched bool
	tune      func(*raft.Config)
	drop      rule
}

func startCluster(t *testing.T, o options) *cluster {
	c := &cluster{t: t, a: new(node), b: new(node), c: new(node)}
	if c.drop = o.drop; c.drop == nil {
		c.drop = dropNone
	}
	var members raft.Configuration
	for i, n := range c.nodes() {
		n.link = c.listen(raft.ServerID(rune('a' + i)))
		members.Servers = append(members.Servers, raft.Server{ID: n.id, Address: n.LocalAddr()})
	}
	for _, n := range c.nodes() {
		c.start(n, members, o)
	}
	// Nothing may dial a port after its node has given it up.
	t.Cleanup(func() { c.set(dropAll) })
	return c
}

func (c *cluster) nodes() []*node { return []*node{c.a, c.b, c.c} }

func (c *cluster) listen(id raft.ServerID) *link {
	tcp, err := raft.NewTCPTransportWithLogger("127.0.0.1:0", nil, 2, patience, hclog.NewNullLogger())
	check(c.t, err)
	l := &link{NetworkTransport: tcp, id: id, network: &c.network, requests: make(chan raft.RPC), shipped: make(chan shipment, 1)}
	stop := make(chan struct{})
	var relay sync.WaitGroup
	relay.Go(func() { l.relay(stop) })
	c.t.Cleanup(func() {
		close(stop)
		relay.Wait()
		tcp.CloseStreams()
		check(c.t, tcp.Close())
	})
	return l
}

func (c *cluster) start(n *node, members raft.Configuration, o options) {
	t, dir := c.t, c.t.TempDir()
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = n.id, hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = time.Hour, time.Hour, time.Hour
	config.CommitTimeout = 10 * time.Millisecond
	config.TrailingLogs = 0
	if o.tune != nil {
		o.tune(config)
	}
	store, err := raftboltdb.NewBoltStore(filepath.Join(dir, "raft.db"))
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	n.stable = store
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, config.Logger)
	check(t, err)

	var trans raft.Transport = n.link
	if !o.unguarded {
		n.guard = transport.NewGuard(n.link)
		trans = n.guard
	}
	check(t, raft.BootstrapCluster(config, store, store, snapshots, trans, members))
	n.machine = fsm.New(&n.service, slog.New(slog.DiscardHandler)).(*replica.Machine)
	n.Raft, err = raft.NewRaft(config, n.machine, store, store, snapshots, trans)
	check(t, err)
	if !o.unguarded && !o.unwatched {
		n.guard.Watch(n.Raft)
	}
	// Only raft closes the guard, so the leak check shows whether it can.
	t.Cleanup(func() { check(t, c.wait(n.Shutdown())) })
}

func (c *cluster) wait(f raft.Future) error {
	c.t.Helper()
	done := make(chan error, 1)
	go func() { done <- f.Error() }()
	return harness.Receive(c.t, "raft", done)
}

func (n *node) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(n.id), Addr: []byte(n.LocalAddr())}
}

func (c *cluster) elect(n *node) {
	c.t.Helper()
	check(c.t, n.TimeoutNow(n.id, n.LocalAddr(), &raft.TimeoutNowRequest{RPCHeader: n.header()}, new(raft.TimeoutNowResponse)))
	harness.WaitFor(c.t, string(n.id)+" to lead", func() bool { return n.State() == raft.Leader })
}

// found makes a the leader, and opens a session on every node.
func (c *cluster) found() {
	c.elect(c.a)
	settings := &wire.Settings{SessionTTL: time.Hour, MaxSessions: 1, MaxMessageBytes: 100, WindowCommands: 100, WindowBytes: 1 << 20}
	c.session.Epoch = c.commit(c.a, settings, &wire.Open{ID: c.session.ID}).Verdicts[1].Welcome.Epoch
	c.catchUp(c.a, c.b, c.c)
}

func entry(records ...wire.Record) []byte {
	return harness.Entry(&wire.Entry{Records: records})
}

func (c *cluster) commit(leader *node, records ...wire.Record) *replica.Result {
	c.t.Helper()
	future := leader.Apply(entry(records...), patience)
	check(c.t, c.wait(future))
	return future.Response().(*replica.Result)
}

func (c *cluster) command(seq uint64, cmd string) *wire.Submit {
	record := &wire.Submit{Session: c.session, Batch: wire.Batch{First: seq}}
	record.Commands.Add((&wire.Command{Body: []byte(cmd)}).Encode())
	return record
}

// submit returns the encoded reply.
func (c *cluster) submit(leader *node, seq uint64, cmd string) []byte {
	c.t.Helper()
	v := c.commit(leader, c.command(seq, cmd)).Verdicts[0]
	if len(v.Acks.Replies) != 1 {
		c.t.Fatalf("%q on %s got %+v", cmd, leader.id, v)
	}
	return v.Acks.Replies[0]
}

func (c *cluster) catchUp(leader *node, followers ...*node) {
	c.t.Helper()
	for _, n := range followers {
		harness.WaitFor(c.t, string(n.id)+" to catch up", func() bool { return n.machine.Progress().Index == leader.machine.Progress().Index })
	}
}

func (c *cluster) expectState(n *node, restores int, commands ...string) {
	c.t.Helper()
	if got, gotRestores := n.service.state(); !slices.Equal(got, commands) || gotRestores != restores {
		c.t.Fatalf("%s has %q after %d restores; want %q after %d", n.id, got, gotRestores, commands, restores)
	}
}

// resend sends a copy of a snapshot, and returns nil if it is answered with success.
func (n *node) resend(s shipment, to *node) error {
	var resp raft.InstallSnapshotResponse
	if err := n.NetworkTransport.InstallSnapshot(to.id, to.LocalAddr(), &s.request, &resp, bytes.NewReader(s.content)); err != nil {
		return err
	}
	switch {
	case resp.Term > s.request.Term && !resp.Success:
		return errOldTerm
	case resp.Term != s.request.Term || !resp.Success:
		return errors.New("the copy was refused, or answered in another term")
	}
	return nil
}

var errOldTerm = errors.New("the copy was refused for its term")
