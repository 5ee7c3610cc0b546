package network

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// How much of the past can be played again.
const (
	keptTapes = 256
	tapeBytes = 16 << 10
)

// A tape has the first bytes that the dialler of a connection sent.
type tape struct {
	addr string

	mu    sync.Mutex
	bytes []byte
}

func (t *tape) record(p []byte) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bytes = append(t.bytes, p[:min(len(p), tapeBytes-len(t.bytes))]...)
}

// tapes has those of recent connections, and of some older ones.
type tapes struct {
	mu        sync.Mutex
	recording bool
	all       []*tape
	played    time.Time // when one last was
}

// start returns nil unless connections are being recorded.
func (t *tapes) start(addr string) *tape {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.recording {
		return nil
	}
	fresh := &tape{addr: addr}
	if len(t.all) < keptTapes {
		t.all = append(t.all, fresh)
	} else {
		t.all[rand.IntN(keptTapes)] = fresh
	}
	return fresh
}

// Record has the network keep the start of each new connection, for Replay.
func (n *Network) Record() {
	n.tapes.mu.Lock()
	defer n.tapes.mu.Unlock()
	n.tapes.recording = true
}

// Replayed returns when Replay was last called.
func (n *Network) Replayed() time.Time {
	n.tapes.mu.Lock()
	defer n.tapes.mu.Unlock()
	return n.tapes.played
}

// Replay sends what some earlier connection began with on a new one, as a proxy that
// retries would, and holds that open for a while. It reports whether a node took it.
func (n *Network) Replay(r *rand.Rand, open time.Duration) bool {
	n.tapes.mu.Lock()
	all := slices.Clone(n.tapes.all)
	n.tapes.played = time.Now()
	n.tapes.mu.Unlock()
	if len(all) == 0 {
		return false
	}
	t := all[r.IntN(len(all))]
	t.mu.Lock()
	bytes := slices.Clone(t.bytes)
	t.mu.Unlock()
	if s := n.State(); len(bytes) == 0 || s.Down[s.Nodes[t.addr]] || s.Frozen[s.Nodes[t.addr]] {
		return false
	}
	socket, err := n.medium.Dial(n.ctx, t.addr)
	return err == nil && n.spawn(func() {
		ctx, hangUp := context.WithTimeout(n.ctx, open)
		defer hangUp()
		context.AfterFunc(ctx, func() { _ = socket.Close() })
		_, _ = socket.Write(bytes) // if this fails, so does the read
		_, _ = io.Copy(io.Discard, socket)
	})
}
