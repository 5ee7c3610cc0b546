package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/transport"
)

// ownFSM is a raft.FSM that knows nothing of raftonce. It appends each command
// to a list, and responds as the command says, or else with its position.
type ownFSM struct {
	list
	last   atomic.Uint64 // the index of the last command
	marked atomic.Bool   // it has seen an entry with Extensions
}

// ownReceipt is a response that needs a codec.
type ownReceipt struct{ Position int }

var errOwn = errors.New("refused by the FSM")

func (f *ownFSM) Apply(l *raft.Log) any {
	f.last.Store(l.Index)
	if l.Extensions != nil {
		f.marked.Store(true)
	}
	position, _ := f.list.Apply(nil, l.Data)
	switch string(l.Data) {
	case "nil":
		return nil
	case "error":
		return errOwn
	case "receipt":
		return ownReceipt{len(f.all())}
	case "large":
		return make([]byte, 2<<20)
	case "panic":
		panic("told to")
	}
	return position
}

func (f *ownFSM) Snapshot() (raft.FSMSnapshot, error) { return ownSnapshot(f.all()), nil }

func (f *ownFSM) Restore(r io.ReadCloser) error {
	whole, err := io.ReadAll(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.items = nil
	return errors.Join(err, json.Unmarshal(whole, &f.items))
}

type ownSnapshot []string

func (s ownSnapshot) Persist(sink raft.SnapshotSink) error {
	return errors.Join(json.NewEncoder(sink).Encode(s), sink.Close())
}

func (ownSnapshot) Release() {}

// ownCluster is rafts of a user's own making, on Bolt and TCP. Their timeouts
// are long and the test calls each election, so that load deposes no leader.
// Members are addressed by ID: a restart need not get its port back.
type ownCluster struct {
	t       testing.TB
	dir     string
	members []*ownMember

	// These apply to each member that starts from now on.
	wrap   func(*ownFSM) raft.FSM // nil leaves the FSM bare, and attaches no node
	around func(raft.FSM) raft.FSM
	tune   func(*raft.Config)
	attach raftonce.AttachConfig
	pooled bool // the transport is as most programs have it, and a member with no node has no guard
	// adopt, if set, has the member start through NewRaft, in place of wrap. It may change what that is given.
	adopt func(*ownMember, *ownParts)

	ports sync.Map // from "id" and "id:1" to where a member that is up serves raft and clients
}

type ownMember struct {
	id        string
	up        bool
	fsm       *ownFSM
	wrapped   raft.FSM
	bolt      *raftboltdb.BoltStore
	snapshots raft.SnapshotStore
	guard     raft.Transport
	raft      *raft.Raft
	node      *raftonce.Node
}

// ownParts is what a program gives to raft.
type ownParts struct {
	config    *raft.Config
	fsm       raft.FSM
	log       raft.LogStore
	snapshots raft.SnapshotStore
	transport raft.Transport
	logger    *slog.Logger
}

func asGiven(*ownMember, *ownParts) {}

func wrapOwn(opts ...fsm.WrapOption) func(*ownFSM) raft.FSM {
	return func(f *ownFSM) raft.FSM { return fsm.Wrap(f, append(opts, fsm.WithLogger(quiet))...) }
}

// found starts the members, and returns the leader.
func (c *ownCluster) found(t testing.TB, size int) *ownMember {
	t.Helper()
	c.t, c.dir = t, t.TempDir()
	t.Cleanup(func() {
		for _, m := range c.members {
			c.stop(m)
		}
	})
	var founders raft.Configuration
	for _, id := range numbered("n", size) {
		m := &ownMember{id: id}
		c.members = append(c.members, m)
		must(t, c.start(m))
		founders.Servers = append(founders.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	for _, m := range c.members {
		must(t, m.raft.BootstrapCluster(founders).Error())
	}
	return c.elect()
}

// enabled is found, with wrapped FSMs and keys enabled.
func (c *ownCluster) enabled(t testing.TB, size int) *ownMember {
	t.Helper()
	if c.wrap == nil && c.adopt == nil {
		c.wrap = wrapOwn()
	}
	leader := c.found(t, size)
	must(t, leader.node.Enable(bounded(t)))
	return leader
}

// start returns the error of Attach or NewRaft.
func (c *ownCluster) start(m *ownMember) (err error) {
	t := c.t
	t.Helper()
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput, config.LogLevel = raft.ServerID(m.id), io.Discard, "off"
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = patience/4, patience/4, patience/4
	config.CommitTimeout = 10 * time.Millisecond
	if c.tune != nil {
		c.tune(config)
	}
	*m = ownMember{id: m.id, fsm: new(ownFSM)}
	m.snapshots, err = raft.NewFileSnapshotStore(filepath.Join(c.dir, m.id), 1, io.Discard)
	must(t, err)
	m.bolt, err = raftboltdb.NewBoltStore(filepath.Join(c.dir, m.id, "raft.db"))
	must(t, err)
	streams := &ownStreams{Listener: c.listen(m.id), cluster: c, id: m.id}
	streams.open, streams.shut = context.WithCancel(context.Background())
	// With no pool, no request for a vote is lost on a connection to an earlier process.
	// No pipeline: raft's can block for good after a failed answer, and Shutdown with it.
	networkConfig := &raft.NetworkTransportConfig{Stream: streams, Timeout: patience, MaxRPCsInFlight: 1, Logger: hclog.NewNullLogger()}
	if c.pooled {
		networkConfig.MaxPool, networkConfig.MaxRPCsInFlight = 3, 0
	}
	network := raft.NewNetworkTransportWithConfig(networkConfig)
	if c.adopt != nil {
		return c.startAdopted(m, ownParts{config, m.fsm, m.bolt, m.snapshots, network, quiet}, network)
	}
	var guard *transport.Guard
	if m.guard = network; c.wrap != nil || !c.pooled {
		guard = transport.NewGuard(network)
		m.guard = guard
	}

	var given raft.FSM = m.fsm
	if c.wrap != nil {
		m.wrapped = c.wrap(m.fsm)
		given = m.wrapped
	}
	if c.around != nil {
		given = c.around(given)
	}
	m.raft, err = raft.NewRaft(config, given, m.bolt, m.bolt, m.snapshots, m.guard)
	must(t, err)
	if guard != nil {
		guard.Watch(m.raft)
	}
	m.up = true
	if c.wrap != nil {
		m.node, err = raftonce.Attach(m.raft, m.wrapped, c.attachConfig(m, quiet))
	}
	return err
}

func (c *ownCluster) attachConfig(m *ownMember, logger *slog.Logger) raftonce.AttachConfig {
	cfg := c.attach
	cfg.Logger, cfg.Listener = logger, c.listen(m.id+":1")
	cfg.ClientAddr = func(id raft.ServerID) string { return string(id) + ":1" }
	return cfg
}

func (c *ownCluster) startAdopted(m *ownMember, p ownParts, network *raft.NetworkTransport) (err error) {
	c.adopt(m, &p)
	m.guard = network
	if m.node, err = raftonce.NewRaft(p.config, p.fsm, p.log, m.bolt, p.snapshots, p.transport, c.attachConfig(m, p.logger)); err != nil {
		must(c.t, errors.Join(network.Close(), m.bolt.Close()))
		return err
	}
	m.raft, m.up = m.node.Raft(), true
	return nil
}

func (c *ownCluster) stop(m *ownMember) {
	if !m.up {
		return
	}
	m.up = false
	c.ports.Delete(m.id)
	c.ports.Delete(m.id + ":1")
	if m.node != nil {
		must(c.t, m.node.Close())
	}
	must(c.t, errors.Join(m.guard.(raft.WithClose).Close(), m.raft.Shutdown().Error(), m.bolt.Close()))
}

func (c *ownCluster) restart(m *ownMember) {
	c.t.Helper()
	c.stop(m)
	must(c.t, c.start(m))
}

// elect returns the leader. If there is none, the longest log stands.
func (c *ownCluster) elect() (leader *ownMember) {
	c.t.Helper()
	var called time.Time
	harness.WaitFor(c.t, "a leader", func() bool {
		up := slices.DeleteFunc(slices.Clone(c.members), func(m *ownMember) bool { return !m.up })
		if i := slices.IndexFunc(up, func(m *ownMember) bool { return m.raft.State() == raft.Leader }); i >= 0 {
			leader = up[i]
			return true
		}
		// An entry that was still on its way can cost the first choice its election.
		if time.Since(called) > patience/20 {
			best := slices.MaxFunc(up, func(a, b *ownMember) int { return int(a.raft.LastIndex()) - int(b.raft.LastIndex()) })
			request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
			must(c.t, best.guard.TimeoutNow(raft.ServerID(best.id), raft.ServerAddress(best.id), request, new(raft.TimeoutNowResponse)))
			called = time.Now()
		}
		return false
	})
	return leader
}

// wantEverywhere waits until each member that is up has just these commands.
func (c *ownCluster) wantEverywhere(want ...string) {
	c.t.Helper()
	for _, m := range c.members {
		if !m.up {
			continue
		}
		harness.WaitFor(c.t, fmt.Sprintf("%s to have %.200q", m.id, strings.Join(want, " ")), func() bool { return slices.Equal(m.fsm.all(), want) })
		if m.fsm.marked.Load() {
			c.t.Fatalf("the FSM of %s has seen an entry's Extensions", m.id)
		}
		if m.node != nil {
			must(c.t, m.node.Err())
		}
	}
}

func (c *ownCluster) listen(name string) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	c.ports.Store(name, listener.Addr().String())
	return listener
}

func (c *ownCluster) connect(ctx context.Context, name string) (net.Conn, error) {
	addr, up := c.ports.Load(name)
	if !up {
		return nil, fmt.Errorf("%s is down", name)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr.(string))
}

// clientOf configures a client that knows of one member.
func (c *ownCluster) clientOf(m *ownMember) raftonce.ClientConfig {
	return raftonce.ClientConfig{Addrs: []string{m.id + ":1"}, Dial: c.connect, Logger: quiet}
}

func (c *ownCluster) followerOf(leader *ownMember) *ownMember {
	return c.members[(slices.Index(c.members, leader)+1)%len(c.members)]
}

// snapshot takes a snapshot, and returns it.
func (m *ownMember) snapshot(t testing.TB) (*raft.SnapshotMeta, []byte) {
	t.Helper()
	return snapshotOf(t, m.raft)
}

// markedEntries counts the entries of the log that have Extensions.
func (m *ownMember) markedEntries(t testing.TB) (count int) {
	t.Helper()
	first, err := m.bolt.FirstIndex()
	must(t, err)
	for index, last := first, m.raft.LastIndex(); index <= last; index++ {
		var l raft.Log
		if m.bolt.GetLog(index, &l) == nil && len(l.Extensions) > 0 {
			count++
		}
	}
	return count
}

// ownStreams is a raft.StreamLayer whose connections end with it, as a process's do.
type ownStreams struct {
	net.Listener
	cluster *ownCluster
	id      string
	open    context.Context
	shut    context.CancelFunc
}

func (s *ownStreams) own(conn net.Conn, err error) (net.Conn, error) {
	if err == nil {
		context.AfterFunc(s.open, func() { _ = conn.Close() })
	}
	return conn, err
}

func (s *ownStreams) Accept() (net.Conn, error) { return s.own(s.Listener.Accept()) }

func (s *ownStreams) Dial(addr raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return s.own(s.cluster.connect(s.open, string(addr)))
}

func (s *ownStreams) Addr() net.Addr { return &net.UnixAddr{Name: s.id} }

func (s *ownStreams) Close() error {
	s.shut()
	return s.Listener.Close()
}

// applyKeyed runs cmd under key, and wants no error.
func applyKeyed(t testing.TB, node *raftonce.Node, cmd, key string, opts ...raftonce.SubmitOption) raftonce.Result {
	t.Helper()
	result, err := node.Apply(bounded(t), []byte(cmd), append(opts, raftonce.WithKey(key))...)
	must(t, err)
	return result
}

// wantRan checks that a command has just run, at this position of a list.
func wantRan(t testing.TB, got raftonce.Result, position int) {
	t.Helper()
	if reply, _ := got.Response.([]byte); string(reply) != strconv.Itoa(position) || got.Replayed || got.Index == 0 {
		t.Fatalf("got %+v; want a first run, at position %d", got, position)
	}
}

// wantReplayOf checks that got is the first result again.
func wantReplayOf(t testing.TB, got, first raftonce.Result) {
	t.Helper()
	if first.Replayed = true; !reflect.DeepEqual(got, first) {
		t.Fatalf("got %+v; want %+v", got, first)
	}
}

func wantNamed(t testing.TB, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got the error %v; want it to mention %q", err, mention)
	}
}
