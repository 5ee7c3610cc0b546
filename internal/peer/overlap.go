package peer

import (
	"github.com/hashicorp/raft"
)

// skipCovered spares raft from looking up entries that its snapshot has replaced. It
// would find none or stale ones, refuse the request, and be sent that snapshot again and
// again: see hashicorp/raft#697.
//
// A snapshot holds committed entries, which every leader that raft will listen to has
// too; unless it is from a Restore, which that leader's terms then show to the guard. Skipping is safe
// only with a log that keeps no stale entry under a snapshot, which package storage sees to.
func (t *Transport) skipCovered(req *raft.AppendEntriesRequest) {
	// The snapshot is read first: by then, raft is in the term that committed it, or a later one.
	r, snapshot := t.node.Load(), t.cfg.Snapshot()
	if r == nil || r.AppliedIndex() < snapshot.Index || req.Term < r.CurrentTerm() || req.PrevLogEntry > snapshot.Index || snapshot.ContradictedBy(req) {
		return
	}
	req.PrevLogEntry = 0 // PrevLogTerm then means nothing to raft, and tells the guard that this is no heartbeat
	for len(req.Entries) > 0 && req.Entries[0].Index <= snapshot.Index {
		req.Entries = req.Entries[1:]
	}
}
