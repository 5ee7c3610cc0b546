package storage

import (
	"slices"
	"sync"

	"github.com/raftonce/raftonce/internal/health"
)

// underWay has a pulse that beats only when the oldest of some writes ends. While a
// sync hangs, later writes still reach the system's cache, and must not pass for progress.
// It is safe for concurrent use.
type underWay struct {
	pulse health.Pulse

	mu     sync.Mutex
	begun  uint64
	writes []uint64 // oldest first
}

func (u *underWay) begin() (write uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.writes) == 0 {
		u.pulse.Begin()
	}
	u.begun++
	u.writes = append(u.writes, u.begun)
	return u.begun
}

func (u *underWay) end(write uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	i := slices.Index(u.writes, write)
	u.writes = slices.Delete(u.writes, i, i+1)
	if len(u.writes) == 0 {
		u.pulse.End()
	} else if i == 0 {
		u.pulse.Beat()
	}
}
