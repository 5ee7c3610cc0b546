package member

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// maxPresent bounds presence, which members that have left stay in.
const maxPresent = 1024

// presence has, for each member, the last moment at which it is known to have run: that
// of a write of ours to which it has reacted. When its bytes arrive proves nothing, since
// they may have waited in a buffer. It is safe for concurrent use.
type presence struct {
	mu    sync.Mutex
	alive map[raft.ServerID]time.Time
}

// note records how a member has reacted to what was written at some time.
func (p *presence) note(id raft.ServerID, written time.Time, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.alive == nil || len(p.alive) >= maxPresent {
		p.alive = map[raft.ServerID]time.Time{}
	}
	if err != nil {
		delete(p.alive, id)
	} else if written.After(p.alive[id]) {
		p.alive[id] = written
	}
}

func (p *presence) of(id raft.ServerID) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.alive[id]
}
