// Package network adds faults to loopback TCP, or to connections in memory. They all act on the side that
// dials, so a node in another process needs only a copy of the [State].
package network

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"
	"time"
)

var errStranger = errors.New("no node of this cluster has that address")

// Link is one direction between two hosts. A host is a node or a client.
type Link struct{ From, To string }

func (l Link) String() string { return l.From + ">" + l.To }

// State is the nodes that exist, and the faults in force.
type State struct {
	Nodes map[string]string // ID by address

	Down   map[string]bool // dials to these nodes are refused
	Frozen map[string]bool // nothing gets to or from these
	Cut    map[Link]bool

	Narrow  map[Link]int  // bytes a second, for each connection
	Brittle map[Link]bool // now and then, a connection is cut in the middle of a write

	// Suspended means that frozen nodes are stopped processes, whose sockets
	// need no help from us.
	Suspended bool
	// While these are set, messages are delayed, dropped and repeated at random.
	NoisyFrames, NoisyRPCs bool
	Seed                   uint64
	// Lateness bounds how long after a message a copy of it comes.
	Lateness time.Duration
}

func (s *State) clone() State {
	c := *s
	c.Nodes, c.Down, c.Frozen = clone(s.Nodes), clone(s.Down), clone(s.Frozen)
	c.Cut, c.Narrow, c.Brittle = clone(s.Cut), clone(s.Narrow), clone(s.Brittle)
	return c
}

// clone never returns nil.
func clone[K comparable, V any](m map[K]V) map[K]V {
	c := make(map[K]V, len(m))
	maps.Copy(c, m)
	return c
}

func (s *State) carries(l Link) bool {
	return !s.Cut[l] && (s.Suspended || (!s.Frozen[l.From] && !s.Frozen[l.To]))
}

// Network is safe for concurrent use.
type Network struct {
	Frames Rules[Frame]
	RPCs   Rules[RPC]

	medium  Medium
	tapes   tapes
	ctx     context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	state   State         // replaced, never modified
	changed chan struct{} // closed and replaced with state
}

// New returns a network with no nodes.
func New(medium Medium) *Network {
	n := &Network{medium: medium, changed: make(chan struct{})}
	n.ctx, n.close = context.WithCancel(context.Background())
	noise := &noise{Network: n}
	n.Frames.Add(noise.frame)
	n.RPCs.Add(noise.rpc)
	return n
}

// Reserve returns a socket with a new address.
func (n *Network) Reserve() (Socket, error) { return n.medium.Listen() }

// State returns the faults in force. The caller must not modify its maps.
func (n *Network) State() State {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state
}

// Change puts in force what edit makes of the state.
func (n *Network) Change(edit func(*State)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.state = n.state.clone()
	edit(&n.state)
	close(n.changed)
	n.changed = make(chan struct{})
}

// Await reports whether ok came to hold before ctx ended.
func (n *Network) Await(ctx context.Context, ok func(*State) bool) bool {
	for ctx.Err() == nil {
		n.mu.Lock()
		holds, changed := ok(&n.state), n.changed
		n.mu.Unlock()
		if holds {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// spawn runs f on a goroutine that Close waits for, unless it is too late.
func (n *Network) spawn(f func()) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.running.Go(f)
	return true
}

// Close breaks every connection, and waits for its goroutines.
func (n *Network) Close() {
	n.mu.Lock()
	n.close()
	n.mu.Unlock()
	n.running.Wait()
}

// Host is one life of a node or a client.
type Host struct {
	net    *Network
	name   string
	client bool
	ctx    context.Context

	// Unplug breaks the host's connections, and fails its calls, for good.
	Unplug context.CancelFunc
}

// Node returns a host whose raft calls obey n.RPCs.
func (n *Network) Node(id string) *Host {
	h := &Host{net: n, name: id}
	h.ctx, h.Unplug = context.WithCancel(n.ctx)
	return h
}

// Client returns a host whose frames obey n.Frames.
func (n *Network) Client(name string) *Host {
	return &Host{net: n, name: name, client: true, ctx: n.ctx, Unplug: func() {}}
}

// Life ends when the host is unplugged.
func (h *Host) Life() context.Context { return h.ctx }

// Stall returns when the host is not frozen.
func (h *Host) Stall() {
	h.net.Await(h.ctx, func(s *State) bool { return !s.Frozen[h.name] })
}

// Dial connects to a node. Across a cut it waits, as for a lost SYN.
func (h *Host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	fail := func(err error) (net.Conn, error) { return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err} }
	to, known := h.net.State().Nodes[addr]
	if !known {
		return fail(errStranger)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()

	down := false
	reached := sleep(ctx, 2*h.net.medium.Latency()) && h.net.Await(ctx, func(s *State) bool {
		down = s.Down[to]
		return s.carries(Link{h.name, to}) && s.carries(Link{to, h.name})
	})
	switch {
	case h.ctx.Err() != nil:
		return fail(net.ErrClosed)
	case !reached:
		return fail(ctx.Err())
	case down:
		return nil, refused()
	}
	socket, err := h.net.medium.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return h.relay(socket, addr, to), nil
}
