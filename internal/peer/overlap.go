package peer

import "github.com/hashicorp/raft"

// skipApplied spares raft from looking up entries that it has applied. They are
// committed, so every leader that raft will listen to has the same. But where a
// snapshot has replaced them, raft finds none or stale ones, refuses the request,
// and is sent that snapshot again and again: see hashicorp/raft#697.
//
// It is safe only with a log that keeps no stale entry under a snapshot, which
// package storage sees to.
func skipApplied(req *raft.AppendEntriesRequest, applied uint64) {
	if req.PrevLogEntry > applied {
		return
	}
	req.PrevLogEntry, req.PrevLogTerm = 0, 0
	for len(req.Entries) > 0 && req.Entries[0].Index <= applied {
		req.Entries = req.Entries[1:]
	}
}
