package peer

import "github.com/hashicorp/raft"

// Consumer returns the requests of other members, as trimmed by skipApplied.
func (t *Transport) Consumer() <-chan raft.RPC { return t.requests }

// Close breaks every connection.
func (t *Transport) Close() error {
	err := t.NetworkTransport.Close()
	<-t.relayed
	return err
}

func (t *Transport) relay() {
	defer close(t.relayed)
	for closed := t.streams.ctx.Done(); ; {
		var rpc raft.RPC
		select {
		case rpc = <-t.NetworkTransport.Consumer():
		case <-closed:
			return
		}
		if req, ok := rpc.Command.(*raft.AppendEntriesRequest); ok {
			if r := t.node.Load(); r != nil {
				skipApplied(req, r.AppliedIndex())
			}
		}
		select {
		case t.requests <- rpc:
		case <-closed:
			return
		}
	}
}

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
	// Raft would commit up to the end of its own log, whose tail may be stale.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
	req.PrevLogEntry, req.PrevLogTerm = 0, 0
	for len(req.Entries) > 0 && req.Entries[0].Index <= applied {
		req.Entries = req.Entries[1:]
	}
}
