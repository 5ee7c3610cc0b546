package test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// town runs nodes one by one, for tests of what the kit keeps fixed: who starts
// when, with which Peers, directory and address. Its addresses are names, which
// it resolves to loopback at each dial.
type town struct {
	t    *testing.T
	root string
	// timeout is raft's. With a long one, a new cluster still elects at once.
	timeout time.Duration
	clients []*raftonce.Client

	mu      sync.Mutex
	ports   map[string]string // by name
	refused map[townRoute]bool
	open    map[*townConn]bool
	ended   map[townRoute]int
}

// townRoute is from one name to another.
type townRoute struct{ from, to string }

type townConn struct {
	net.Conn
	town  *town
	route townRoute
}

func (c *townConn) Close() error {
	c.town.mu.Lock()
	defer c.town.mu.Unlock()
	delete(c.town.open, c)
	c.town.ended[c.route]++
	return c.Conn.Close()
}

// townListener gives up its name before its port, which another test may get.
type townListener struct {
	net.Listener
	unname func()
}

func (l townListener) Close() error {
	l.unname()
	return l.Listener.Close()
}

func newTown(t *testing.T) *town {
	return &town{
		t: t, root: t.TempDir(), timeout: 500 * time.Millisecond,
		ports: map[string]string{}, refused: map[townRoute]bool{}, open: map[*townConn]bool{}, ended: map[townRoute]int{},
	}
}

// street gives each ID an address of its own.
func street(name string, ids ...string) map[string]string {
	peers := map[string]string{}
	for _, id := range ids {
		peers[id] = fmt.Sprintf("%s.%s.test:7000", id, name)
	}
	return peers
}

func (w *town) dialer(from string) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, to string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		route := townRoute{from, to}
		if w.ports[to] == "" || w.refused[route] {
			return nil, syscall.ECONNREFUSED
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", w.ports[to])
		if err != nil {
			return nil, err
		}
		c := &townConn{conn, w, route}
		w.open[c] = true
		return c, nil
	}
}

// refuse breaks the connections between two names, and refuses new ones.
func (w *town) refuse(a, b string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refused[townRoute{a, b}], w.refused[townRoute{b, a}] = true, true
	for c := range w.open {
		if w.refused[c.route] {
			_ = c.Conn.Close()
		}
	}
}

// alias makes a name lead to where another does, until it is undone.
func (w *town) alias(name, of string) (undo func()) {
	point := func(at string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ports[name] = w.ports[at]
	}
	point(of)
	return func() { point("nowhere") }
}

func (w *town) heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.refused)
}

// calls counts the connections on a route that have ended.
func (w *town) calls(from, to string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended[townRoute{from, to}]
}

func (w *town) dial(addrs ...string) *raftonce.Client {
	w.t.Helper()
	client := dialWith(w.t, raftonce.ClientConfig{Addrs: addrs, Dial: w.dialer("client")})
	w.clients = append(w.clients, client)
	return client
}

// resident is a node in a town.
type resident struct {
	*raftonce.Node
	list *list
	log  *townLog
	dir  string
	stop func()
}

// start runs a node in the directory of that name, which outlasts it.
func (w *town) start(id, dir string, peers map[string]string) *resident {
	w.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(w.t, err)
	resolve := func(to string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ports[peers[id]] = to
	}
	resolve(listener.Addr().String())
	listener = townListener{listener, sync.OnceFunc(func() { resolve("") })}
	r := &resident{list: newList(), log: new(townLog), dir: filepath.Join(w.root, dir)}
	r.Node, err = raftonce.Start(raftonce.Config{
		ID: id, Dir: r.dir, Peers: peers, Service: r.list, SessionTTL: time.Hour,
		Listener: listener, Dial: w.dialer(peers[id]), Logger: r.log.logger(),
		TuneRaft: func(c *raft.Config) {
			c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = w.timeout, w.timeout, w.timeout
		},
	})
	must(w.t, err)
	r.stop = sync.OnceFunc(func() {
		if err := r.Close(); err != nil {
			w.t.Error(err)
		}
	})
	w.t.Cleanup(func() {
		for _, client := range w.clients {
			_ = client.Close() // while there is a leader to tell
		}
		if r.stop(); w.t.Failed() {
			w.t.Log(r.log.String())
		}
	})
	return r
}

// startAll runs every peer, in a directory named by prefix and ID, and waits
// until all are ready.
func (w *town) startAll(prefix string, peers map[string]string) map[string]*resident {
	w.t.Helper()
	nodes := map[string]*resident{}
	for id := range peers {
		nodes[id] = w.start(id, prefix+id, peers)
	}
	for _, r := range nodes {
		awaitReady(w.t, r.Node)
	}
	return nodes
}

func awaitReady(t *testing.T, node *raftonce.Node) {
	t.Helper()
	harness.WaitFor(t, node.Status().ID+" to be ready", func() bool { return node.Ready() == nil || node.Err() != nil })
	must(t, node.Err())
}

// awaitNotReady waits until Ready gives a reason with all these parts.
func awaitNotReady(t *testing.T, node *raftonce.Node, parts ...string) {
	t.Helper()
	harness.WaitFor(t, fmt.Sprintf("%s not to be ready, because of %q", node.Status().ID, parts), func() bool {
		err := node.Ready()
		return err != nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) })
	})
}

func awaitItems(t *testing.T, l *list, want ...string) {
	t.Helper()
	harness.WaitFor(t, "a replica to catch up", func() bool { return len(l.all()) >= len(want) })
	wantItems(t, l, want...)
}

// votersOf maps the voters in a node's latest configuration to their addresses.
func votersOf(node *raftonce.Node) map[string]string {
	voters := map[string]string{}
	for _, member := range node.Raft().GetConfiguration().Configuration().Servers {
		if member.Suffrage == raft.Voter {
			voters[string(member.ID)] = string(member.Address)
		}
	}
	return voters
}

// townLog is a log that a test may read while it is written.
type townLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *townLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *townLog) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *townLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *townLog) await(t *testing.T, part string) {
	t.Helper()
	harness.WaitFor(t, fmt.Sprintf("the log to say %q", part), func() bool { return strings.Contains(l.String(), part) })
}
