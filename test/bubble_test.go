package test

import (
	"context"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// bubble is three nodes with the default timeouts, on a simulated clock and network,
// for stories that take minutes or that are about how long something takes.
type bubble struct {
	t         *testing.T
	configure func(*raftonce.Config)

	mu    sync.Mutex // for put, which replaces both, and connect
	peers map[string]string
	nodes map[string]*bubbleNode
}

// bubbleNode outlasts the restarts of its node.
type bubbleNode struct {
	*raftonce.Node
	id, dir string
	disk    *slowStore
	service *slowList
	log     townLog

	port     atomic.Pointer[pipeListener]
	rate     atomic.Int64 // bytes a second on each connection to it, or 0 for any
	silence  delay        // of each write to it
	received atomic.Int64 // bytes
	open     atomic.Int64 // connections that it has accepted, and not closed
}

func newBubbleNode(t *testing.T, id string) *bubbleNode {
	return &bubbleNode{id: id, dir: t.TempDir(), disk: &slowStore{InmemStore: raft.NewInmemStore()}}
}

func inBubble(t *testing.T, configure func(*raftonce.Config), story func(t *testing.T, b *bubble)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := &bubble{t: t, peers: street("bubble", "n1", "n2", "n3"), configure: configure, nodes: map[string]*bubbleNode{}}
		for id := range b.peers {
			b.nodes[id] = newBubbleNode(t, id)
		}
		defer b.close()
		for _, n := range b.nodes {
			b.start(n)
		}
		b.within(time.Minute, "all to be ready", b.allReady)
		story(t, b)
	})
}

func (b *bubble) close() {
	for _, n := range b.nodes {
		n.silence.set(0)
		n.disk.writes.set(0)
		n.service.applies.set(0)
		n.service.snapshots.set(0)
		n.service.restores.set(0)
	}
	for _, n := range b.nodes {
		if b.t.Failed() {
			b.t.Logf("%s is ready unless: %v\n%s", n.id, n.Ready(), &n.log)
		}
		must(b.t, n.Close())
	}
	time.Sleep(time.Minute) // raft's transport ends its goroutines in its own time
}

func (b *bubble) start(n *bubbleNode) {
	b.t.Helper()
	port := &pipeListener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	n.port.Store(port)
	n.service = new(slowList)
	cfg := raftonce.Config{
		ID: n.id, Dir: n.dir, Peers: b.peers, Service: n.service, SessionTTL: time.Hour,
		LogStore: n.disk, StableStore: n.disk, Listener: port, Dial: b.connect, Logger: n.log.logger(),
	}
	if b.configure != nil {
		b.configure(&cfg)
	}
	var err error
	n.Node, err = raftonce.Start(cfg)
	must(b.t, err)
}

// add starts a node that has no state, under a new ID or in place of one that is closed.
func (b *bubble) add(id string) *bubbleNode {
	n := newBubbleNode(b.t, id)
	b.put(n)
	return n
}

// put starts n, in place of any node that has had its ID.
func (b *bubble) put(n *bubbleNode) {
	b.route(func(peers map[string]string, nodes map[string]*bubbleNode) {
		peers[n.id], nodes[n.id] = street("bubble", n.id)[n.id], n
	})
	b.start(n)
}

// route changes where addresses lead, and the Peers of the nodes that start from now on.
func (b *bubble) route(change func(peers map[string]string, nodes map[string]*bubbleNode)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.peers, b.nodes = maps.Clone(b.peers), maps.Clone(b.nodes)
	change(b.peers, b.nodes)
}

// alsoConfigure changes the Config of the nodes that start from now on, until it is undone.
func (b *bubble) alsoConfigure(change func(*raftonce.Config)) (undo func()) {
	configure := b.configure
	b.configure = func(c *raftonce.Config) {
		if change(c); configure != nil {
			configure(c)
		}
	}
	return func() { b.configure = configure }
}

func (b *bubble) allReady() bool {
	for _, n := range b.nodes {
		if n.Ready() != nil {
			return false
		}
	}
	return true
}

// roles returns the leader of the latest term, and the others.
func (b *bubble) roles() (leader, first, second *bubbleNode) {
	b.t.Helper()
	all := []*bubbleNode{b.nodes["n1"], b.nodes["n2"], b.nodes["n3"]}
	b.within(time.Minute, "a leader", func() bool {
		slices.SortStableFunc(all, func(x, y *bubbleNode) int { return y.rank() - x.rank() })
		return all[0].Raft().State() == raft.Leader
	})
	return all[0], all[1], all[2]
}

func (n *bubbleNode) rank() int {
	if n.Raft().State() != raft.Leader {
		return 0
	}
	return int(n.Raft().CurrentTerm())
}

// within fails the test unless holds comes true in that much simulated time.
func (b *bubble) within(limit time.Duration, what string, holds func() bool) {
	b.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > limit {
			b.t.Fatalf("gave up waiting for %s after %v", what, limit)
		}
	}
}

// dial returns a client, which the caller must close.
func (b *bubble) dial() *raftonce.Client {
	b.t.Helper()
	addrs := []string{b.peers["n1"], b.peers["n2"], b.peers["n3"]}
	client, err := raftonce.Dial(bounded(b.t), raftonce.ClientConfig{Addrs: addrs, Dial: b.connect, Logger: quiet})
	must(b.t, err)
	return client
}

func (b *bubble) connect(_ context.Context, addr string) (net.Conn, error) {
	time.Sleep(time.Millisecond) // or a retry loop would keep the clock from moving
	b.mu.Lock()
	peers, nodes := b.peers, b.nodes
	b.mu.Unlock()
	for id, n := range nodes {
		port := n.port.Load()
		if peers[id] != addr || port == nil {
			continue
		}
		near, far := net.Pipe()
		select {
		case port.accepted <- &countedConn{Conn: far, release: sync.OnceFunc(func() { n.open.Add(-1) })}:
			n.open.Add(1)
			return narrowConn{near, n}, nil
		case <-port.closed:
		}
	}
	return nil, syscall.ECONNREFUSED
}

type pipeListener struct {
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

type narrowConn struct {
	net.Conn
	to *bubbleNode
}

func (c narrowConn) Write(p []byte) (written int, err error) {
	c.to.silence.wait()
	for part := range slices.Chunk(p, 16<<10) {
		if rate := c.to.rate.Load(); rate > 0 {
			time.Sleep(time.Duration(len(part)) * time.Second / time.Duration(rate))
		}
		n, err := c.Conn.Write(part)
		c.to.received.Add(int64(n))
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// forever is a delay that ends only when another is set.
const forever = 1000 * time.Hour

// delay is how long some call takes. Setting it anew affects the calls that wait too.
type delay struct{ length atomic.Int64 }

func (d *delay) set(length time.Duration) { d.length.Store(int64(length)) }

func (d *delay) wait() {
	for start := time.Now(); time.Since(start) < time.Duration(d.length.Load()); {
		time.Sleep(50 * time.Millisecond)
	}
}

type slowStore struct {
	*raft.InmemStore
	reads, writes delay
}

func (s *slowStore) GetLog(index uint64, into *raft.Log) error {
	s.reads.wait()
	return s.InmemStore.GetLog(index, into)
}

func (s *slowStore) StoreLogs(entries []*raft.Log) error {
	s.writes.wait()
	return s.InmemStore.StoreLogs(entries)
}

// slowList is a list of the starts of its commands, so that large ones keep its state small.
type slowList struct {
	list
	applies, snapshots, restores delay
	restored                     atomic.Int64 // counts the calls that have begun
}

func (l *slowList) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	l.applies.wait()
	return l.list.Apply(c, cmd[:min(len(cmd), 16)])
}

func (l *slowList) Snapshot() (io.WriterTo, error) {
	l.snapshots.wait()
	return l.list.Snapshot()
}

func (l *slowList) Restore(r io.Reader) error {
	l.restored.Add(1)
	l.restores.wait()
	return l.list.Restore(r)
}
