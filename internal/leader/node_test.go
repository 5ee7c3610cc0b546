package leader

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// These tests run in a bubble, with no cluster. The test plays raft: it says when each
// entry commits or fails. The clock stands still unless a test sleeps.

var settings = wire.Settings{
	SessionTTL: time.Minute, MaxSessions: 8, MaxMessageBytes: 100, WindowCommands: 8, WindowBytes: 1000,
	KeyRetention: time.Hour, MaxKeys: 8, MaxKeyBytes: 1 << 20, MaxBacklogBytes: 100,
}

// entry is one that raft has been given, and its future.
type entry struct {
	log        raft.Log
	done       chan struct{}
	err        error
	response   any
	ShutdownCh chan struct{} // as in raft's own futures
}

func (e *entry) Index() uint64 { return e.log.Index }
func (e *entry) Response() any { return e.response }
func (e *entry) Error() error {
	select {
	case <-e.done:
		return e.err
	case <-e.ShutdownCh:
		return raft.ErrRaftShutdown
	}
}

// fakeRaft is the Raft and the Cluster of a node.
type fakeRaft struct {
	appended chan *entry
	changes  chan raft.Observation
	deposed  atomic.Bool
}

func (r *fakeRaft) ApplyLog(l raft.Log, _ time.Duration) raft.ApplyFuture {
	e := &entry{log: l, done: make(chan struct{})}
	r.appended <- e
	return e
}

func (r *fakeRaft) State() raft.RaftState {
	if r.deposed.Load() {
		return raft.Follower
	}
	return raft.Leader
}

func (*fakeRaft) Barrier(time.Duration) raft.Future { return failedFuture{} }
func (*fakeRaft) LastIndex() uint64                 { return 0 }
func (*fakeRaft) CommitIndex() uint64               { return 0 }
func (*fakeRaft) CurrentTerm() uint64               { return 1 }
func (*fakeRaft) ReloadableConfig() raft.ReloadableConfig {
	return raft.ReloadableConfig{HeartbeatTimeout: time.Second, ElectionTimeout: time.Second}
}

func (*fakeRaft) Members() []raft.Server          { return []raft.Server{{ID: "this"}, {ID: "other"}} }
func (*fakeRaft) Address(s raft.Server) string    { return string(s.ID) + ":1" }
func (*fakeRaft) ID() (none [16]byte)             { return none }
func (*fakeRaft) Versions() wire.Versions         { return wire.Versions{} }
func (*fakeRaft) News() <-chan struct{}           { return nil }
func (*fakeRaft) StepAside(context.Context) error { return nil }
func (r *fakeRaft) Leads() bool                   { return !r.deposed.Load() }

func (r *fakeRaft) Leader() raft.Server {
	if r.Leads() {
		return r.Members()[0]
	}
	return r.Members()[1]
}

// tally is a service that replies with the number of commands so far. "emit" fills the backlog.
type tally struct {
	replica.App
	run []string
}

func (s *tally) Apply(call *replica.Invocation, cmd []byte) ([]byte, error) {
	if s.run = append(s.run, string(cmd)); string(cmd) == "emit" {
		call.Effect(make([]byte, settings.MaxBacklogBytes))
	}
	return s.Query(call, nil)
}

func (s *tally) Query(*replica.Invocation, []byte) ([]byte, error) {
	return []byte(strconv.Itoa(len(s.run))), nil
}
func (*tally) Observe(*replica.Invocation, string, wire.Reason) {}

// node is a server on a fakeRaft.
type node struct {
	*Server
	t       *testing.T
	raft    *fakeRaft
	service *tally
	index   uint64
}

// inBubble runs test on a node that leads. tweak may be nil.
func inBubble(t *testing.T, tweak func(*Config), test func(t *testing.T, n *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{t: t, service: new(tally), raft: &fakeRaft{appended: make(chan *entry, 100), changes: make(chan raft.Observation, 1)}}
		log := slog.New(slog.DiscardHandler)
		cfg := Config{
			Raft: n.raft, Changes: n.raft.changes, Cluster: n.raft, Machine: replica.New(n.service, nil, log), Settings: settings,
			Authorize: func(*tcp.Conn, string) error { return nil }, Committed: func(time.Time) {}, WallClock: time.Now, Log: log,
		}
		if tweak != nil {
			tweak(&cfg)
		}
		n.Server = Start(cfg)
		defer n.Close()
		synctest.Wait()
		test(t, n)
	})
}

// inFlight returns the entries that raft has been given since the last call.
func (n *node) inFlight() (entries []*entry) {
	for synctest.Wait(); len(n.raft.appended) > 0; {
		entries = append(entries, <-n.raft.appended)
	}
	return entries
}

func (n *node) wantInFlight(count int) []*entry {
	n.t.Helper()
	entries := n.inFlight()
	if len(entries) != count {
		n.t.Fatalf("raft has been given %d entries; want %d", len(entries), count)
	}
	return entries
}

func (n *node) commit(entries ...*entry) {
	for _, e := range entries {
		n.index++
		e.log.Index = n.index
		e.response = n.cfg.Machine.Apply(&e.log)
		close(e.done)
	}
	synctest.Wait()
}

// commitAll commits entries until the leader has no more.
func (n *node) commitAll() {
	for entries := n.inFlight(); len(entries) > 0; entries = n.inFlight() {
		n.commit(entries...)
	}
}

func (n *node) fail(e *entry, err error) {
	e.err = err
	close(e.done)
	synctest.Wait()
}

func (n *node) depose() {
	n.raft.deposed.Store(true)
	n.raft.changes <- raft.Observation{}
	synctest.Wait()
}

func (n *node) wantRun(want ...string) {
	n.t.Helper()
	if !slices.Equal(n.service.run, want) {
		n.t.Errorf("the service has run %q; want %q", n.service.run, want)
	}
}

// apply starts a call of Apply, and returns where its error will arrive.
func (n *node) apply(ctx context.Context, cmd wire.Command) chan error {
	result := make(chan error, 1)
	go func() {
		_, _, err := n.Apply(ctx, cmd)
		result <- err
	}()
	synctest.Wait()
	return result
}

// client is the other end of a connection.
type client struct {
	t       *testing.T
	link    *tcp.Conn
	heard   chan string
	session wire.Session
}

// connect sends a first message.
func (n *node) connect(first wire.Message) *client {
	ours, theirs := net.Pipe()
	c := &client{t: n.t, link: tcp.NewConn(ours), heard: make(chan string, 100)}
	n.t.Cleanup(func() { _ = ours.Close() })
	go func() {
		n.Serve(tcp.NewConn(theirs), Greeting{MayLead: true})
		_ = theirs.Close()
	}()
	go c.listen()
	c.send(first)
	return c
}

// open returns a client that has a session, with nothing in flight.
func (n *node) open(id byte) *client {
	n.t.Helper()
	c := n.connect(&wire.Open{ID: [16]byte{id}})
	n.commitAll()
	c.want("welcome")
	c.session.ID = [16]byte{id}
	return c
}

func (c *client) listen() {
	for {
		m, err := c.link.ReadMessage(wire.MaxFrame)
		switch m := m.(type) {
		case *wire.Welcome:
			c.session.Epoch = m.Epoch
			c.heard <- "welcome"
		case *wire.Acks:
			for i, reply := range m.Replies {
				c.heard <- fmt.Sprintf("ack %d: %s", m.First+uint64(i), text(reply))
			}
		case *wire.Answer:
			c.heard <- "answer: " + text(m.Reply)
		case *wire.Redirect:
			c.heard <- "go to " + m.Leader
		case nil:
		default:
			c.heard <- fmt.Sprintf("%T", m)
		}
		if err != nil {
			c.heard <- "hung up"
			return
		}
	}
}

func text(encoded []byte) string {
	reply, _ := wire.DecodeReply(encoded)
	return string(reply.Body)
}

func (c *client) send(m wire.Message) {
	c.t.Helper()
	if err := c.link.WriteMessage(m); err != nil {
		c.t.Fatal(err)
	}
	synctest.Wait()
}

func (c *client) submit(floor, first uint64, commands ...string) {
	c.t.Helper()
	b := &wire.Batch{Floor: floor, First: first}
	for _, cmd := range commands {
		b.Commands.Add((&wire.Command{Body: []byte(cmd)}).Encode())
	}
	c.send(b)
}

// want checks all that the client has heard since the last call.
func (c *client) want(want ...string) {
	c.t.Helper()
	var got []string
	for synctest.Wait(); len(c.heard) > 0; {
		got = append(got, <-c.heard)
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("the client has heard %q; want %q", got, want)
	}
}
