package member

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// maxPatience bounds the wait for a follower that keeps timing out, and keeps answering afterwards.
const maxPatience = time.Hour

// followers is what a leader has learned of those that are slow. It is safe
// for concurrent use.
type followers struct {
	mu   sync.Mutex
	term uint64
	all  map[raft.Server]follower // only those that are not the zero value
}

type follower struct {
	// patience, if it is above rpcTimeout, is twice as long as its last request took. No
	// write shows how slowly a narrow link drains its buffers, or how long a restore lasts.
	patience time.Duration
	// wasted is the most strides that were written of a request since the last call that
	// succeeded. They may only have filled a buffer, so to write as many again is no progress.
	wasted int
}

// update changes what is known of a follower, and returns the result.
func (f *followers) update(to raft.Server, term uint64, change func(*follower)) follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	if term > f.term {
		f.term, f.all = term, map[raft.Server]follower{}
	}
	one := f.all[to]
	change(&one)
	if term == f.term && one != (follower{}) {
		f.all[to] = one
	} else if term == f.term {
		delete(f.all, to)
	}
	return one
}
