package client

import (
	"runtime"
	"sync"
	"sync/atomic"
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

// slotsTaken counts the TLS handshakes that the clients of this process have under
// way. Were thousands to compute at once, each would be so slow that its client
// tried the other nodes too, and all would time out together.
//
// It is a counter that searches poll, not a queue, so that clients on different
// clocks, as under testing/synctest, never wait for each other's signals.
var slotsTaken atomic.Int64

// takeSlot reports whether a handshake may begin. A search that awaits another node
// already gets a slot only while most are free: in a crowd, that node is merely slow.
func takeSlot(awaitsAnother bool) (release func(), ok bool) {
	slots := int64(slotsPerCore * runtime.GOMAXPROCS(0))
	if awaitsAnother {
		slots /= 4
	}
	if slotsTaken.Add(1) > slots {
		slotsTaken.Add(-1)
		return nil, false
	}
	free := sync.OnceFunc(func() { slotsTaken.Add(-1) })
	lapse := time.AfterFunc(maxSlotTime, free)
	return func() {
		lapse.Stop()
		free()
	}, true
}
