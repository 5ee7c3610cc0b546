package client

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = harness.Patience

var quiet = slog.New(slog.DiscardHandler)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, greet tcp.Greeter) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(tcp.Serve(listener, nil, greet, quiet).Close)
	return listener.Addr().String()
}

// node answers each first message with what verdict returns. After a Welcome,
// the test plays the leader on the connection that the client goes on to use.
type node struct {
	addr  string
	calls chan *call
}

// call is a connection, seen from the node.
type call struct {
	t             *testing.T
	link          *tcp.Conn
	first, second wire.Message
}

func newNode(t *testing.T, verdict func(first wire.Message) wire.Message) *node {
	return newNodeAs(t, always(ours), verdict)
}

// newNodeAs returns a node that answers each hello with what greet returns.
func newNodeAs(t *testing.T, greet func(wire.Hello) wire.Hello, verdict func(first wire.Message) wire.Message) *node {
	n := &node{calls: make(chan *call, 100)}
	n.addr = serve(t, func(link *tcp.Conn, greeting []byte) ([]byte, func(), error) {
		hello, err := wire.DecodeHello(greeting)
		return greet(hello).Encode(), func() {
			first, err := link.ReadMessage(wire.MaxFrame)
			if err != nil || link.WriteMessage(verdict(first)) != nil {
				return
			}
			if second, err := link.ReadMessage(wire.MaxFrame); err == nil {
				n.calls <- &call{t, link, first, second}
				<-t.Context().Done()
			}
		}, err
	})
	return n
}

func welcome() *wire.Welcome {
	return &wire.Welcome{Epoch: 7, TTL: time.Hour, Patience: time.Hour, MaxMessageBytes: 100, WindowCommands: 100, WindowBytes: 1000}
}

func welcomeAll(wire.Message) wire.Message { return welcome() }

// welcomeOnce opens a session, and then knows nothing of it.
func welcomeOnce(first wire.Message) wire.Message {
	if _, opens := first.(*wire.Open); opens {
		return welcome()
	}
	return &wire.Ended{Reason: wire.Expired}
}

func (c *call) send(m wire.Message) {
	c.t.Helper()
	must(c.t, c.link.WriteMessage(m))
}

// expect returns the next message but for pings, which must be an M.
func expect[M wire.Message](c *call) M {
	c.t.Helper()
	must(c.t, c.link.SetReadDeadline(time.Now().Add(patience)))
	for {
		m, err := c.link.ReadMessage(wire.MaxFrame)
		must(c.t, err)
		if typed, ok := m.(M); ok {
			return typed
		}
		if _, ping := m.(*wire.Ping); !ping {
			c.t.Fatalf("the client sent %T; want a %T", m, *new(M))
		}
	}
}

// wantCommands reads batches until numbers first through last have come.
func (c *call) wantCommands(first, last uint64) {
	c.t.Helper()
	for first <= last {
		batch := expect[*wire.Batch](c)
		if batch.First != first {
			c.t.Fatalf("a batch starts at number %d; want %d", batch.First, first)
		}
		first += uint64(batch.Commands.Len())
	}
	if first != last+1 {
		c.t.Fatalf("the client sent through number %d; want %d", first-1, last)
	}
}

func acks(first uint64, replies ...string) *wire.Acks {
	m := &wire.Acks{First: first}
	for _, reply := range replies {
		m.Replies = append(m.Replies, wire.Reply{Body: []byte(reply)}.Encode())
	}
	return m
}

func dial(t *testing.T, addrs ...string) *Client {
	t.Helper()
	return dialWith(t, Config{Addrs: addrs})
}

func dialWith(t *testing.T, cfg Config) *Client {
	t.Helper()
	cfg.Log = quiet
	c, err := Dial(bounded(t), cfg)
	must(t, err)
	t.Cleanup(func() {
		c.stop() // Close would wait for a leader that nobody plays any more
		<-c.Done()
	})
	return c
}

func accept(t *testing.T, c *Client, n int) (pendings []*Pending) {
	t.Helper()
	for range n {
		p, err := c.Submit(bounded(t), &wire.Command{Body: []byte("cmd")})
		must(t, err)
		pendings = append(pendings, p)
	}
	return pendings
}

func wantReplies(t *testing.T, pendings []*Pending, want ...string) {
	t.Helper()
	for i, p := range pendings {
		harness.Receive(t, "an ack", p.Done())
		if reply, err := p.Result(); err != nil || string(reply) != want[i] {
			t.Fatalf("got %q and %v; want %q", reply, err, want[i])
		}
	}
}
