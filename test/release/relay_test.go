package release

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// relay is a node's address. It holds its port for the whole test, so that nothing
// else can take it between restarts, and forwards to wherever the node listens now.
type relay struct {
	addr   string
	target atomic.Pointer[string] // nil while the node is down, and callers are hung up on
}

func startRelay(t *testing.T) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{addr: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.forward(t.Context(), near) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return r
}

func (r *relay) forward(ctx context.Context, near net.Conn) {
	defer func() { _ = near.Close() }()
	target := r.target.Load()
	if target == nil {
		return
	}
	far, err := new(net.Dialer).DialContext(ctx, "tcp", *target)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = near.Close(), far.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		copying.Go(func() {
			defer hangUp()
			_, _ = io.Copy(ends[0], ends[1])
		})
	}
	copying.Wait()
}
