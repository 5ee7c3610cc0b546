package client

import (
	"runtime"
	"sync"
	"time"
)

const (
	slotsPerCore = 64
	// maxSlotTime is when a slot frees itself, so that a frozen node holds up no
	// attempt on another for long.
	maxSlotTime = 500 * time.Millisecond

	// These bound the backoff of a search that finds no slot free.
	minSlotPause = 10 * time.Millisecond
	maxSlotPause = 250 * time.Millisecond
)

// slots counts the TLS handshakes that the clients of this process have under
// way. Were thousands to compute at once, each would be so slow that its client
// tried the other nodes too, and all would time out together.
//
// It is a counter that searches poll, not a queue, so that clients on different
// clocks, as under testing/synctest, never wait for each other's signals.
var slots = struct {
	sync.Mutex
	taken int
	nodes map[string]*handshakes // those with any under way
}{nodes: map[string]*handshakes{}}

// handshakes is those of this process with one node.
type handshakes struct {
	underWay, answered int
	// silent is set once the node has answered none for as long as a slot lasts. Waiting
	// for it computes nothing, and so takes no slot.
	silent bool
}

// takeSlot reports whether a handshake may begin. A search that awaits another node
// already gets a slot only while most are free: in a crowd, that node is merely slow.
func takeSlot(addr string, awaitsAnother bool) (release func(answered bool), ok bool) {
	limit := slotsPerCore * runtime.GOMAXPROCS(0)
	if awaitsAnother {
		limit /= 4
	}
	slots.Lock()
	defer slots.Unlock()
	node := slots.nodes[addr]
	if node == nil {
		node = new(handshakes)
	}
	free := func() {}
	if !node.silent {
		if slots.taken >= limit {
			return nil, false
		}
		slots.taken++
		free = sync.OnceFunc(func() { slots.taken-- })
	}
	slots.nodes[addr] = node
	node.underWay++
	before := node.answered
	lapse := time.AfterFunc(maxSlotTime, func() {
		slots.Lock()
		defer slots.Unlock()
		free()
		node.silent = node.silent || node.answered == before
	})
	return func(answered bool) {
		lapse.Stop()
		slots.Lock()
		defer slots.Unlock()
		if free(); answered {
			node.answered, node.silent = node.answered+1, false
		}
		if node.underWay--; node.underWay == 0 {
			delete(slots.nodes, addr)
		}
	}, true
}
