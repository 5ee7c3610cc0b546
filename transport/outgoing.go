package transport

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// partBytes bounds the entries of one request, unless there is only one. Raft bounds
// their number alone, and would send the same request for ever if it took too long.
const partBytes = 1 << 20

// deposed reports whether the node no longer leads in that term. Raft does not wait for its replication when it
// steps down. It reads a request's entries one by one, and its commit index last, so some may be of its successor's
// log by now. And it goes on sending for as long as that takes; a follower that hears it votes for nobody else.
func (g Guard) deposed(term uint64) bool {
	r := g.node.Load()
	return r != nil && (r.State() != raft.Leader || r.CurrentTerm() != term)
}

// AppendEntries sends the request, in parts if it is long, unless its node leads no more.
func (g Guard) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if partLength(req.Entries) == len(req.Entries) {
		return g.send(id, target, req, resp)
	}
	// Raft repeats the whole request after a failure. A follower that has lost the parts
	// which it took meanwhile refuses the next one, as it would any other gap.
	taken := g.taken.remove(id)
	sent := slices.IndexFunc(req.Entries[:len(req.Entries)-1], func(l *raft.Log) bool {
		return taken == raftapi.Position{Term: l.Term, Index: l.Index}
	}) + 1
	for sent < len(req.Entries) {
		part := *req
		if sent > 0 {
			part.PrevLogEntry, part.PrevLogTerm = req.Entries[sent-1].Index, req.Entries[sent-1].Term
		}
		part.LeaderCommitIndex = g.committed(req)
		part.Entries = req.Entries[sent : sent+partLength(req.Entries[sent:])]
		if err := g.send(id, target, &part, resp); err != nil {
			g.taken.put(id, raftapi.Position{Term: part.PrevLogTerm, Index: part.PrevLogEntry})
			return err
		}
		if !resp.Success || resp.Term > req.Term {
			break
		}
		sent += len(part.Entries)
	}
	return nil
}

// send sends one request or part, unless its term is over.
func (g Guard) send(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if g.deposed(req.Term) {
		return raft.ErrNotLeader
	}
	if later := g.outranked.by(req.Term); later > 0 {
		if raftapi.IsHeartbeat(req) {
			return raft.ErrNotLeader // raft would take an answer for contact, and ignore its term
		}
		*resp = raft.AppendEntriesResponse{Term: later}
		return nil
	}
	err := g.Transport.AppendEntries(id, target, req, resp)
	if err == nil {
		g.outranked.note(req.Term, resp.Term)
	}
	return err
}

// committed brings a request's commit index up to date. A follower goes by it to tell how
// far behind it is, and the last part may be sent minutes after the first.
func (g Guard) committed(req *raft.AppendEntriesRequest) uint64 {
	if r := g.node.Load(); r != nil {
		// In this order, since a later term may commit other entries than the request has.
		if index := r.CommitIndex(); r.CurrentTerm() == req.Term {
			return index
		}
	}
	return req.LeaderCommitIndex
}

// partLength returns how many of the leading entries go into one part.
func partLength(entries []*raft.Log) int {
	size := 0
	for i, l := range entries {
		if size += len(l.Data) + len(l.Extensions); size > partBytes && i > 0 {
			return i
		}
	}
	return len(entries)
}

// maxTaken bounds taken, which is only there for speed.
const maxTaken = 256

// taken has the last entry that each follower took of a request which then failed.
type taken struct {
	mu   sync.Mutex
	last map[raft.ServerID]raftapi.Position
}

func (t *taken) put(id raft.ServerID, last raftapi.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil || len(t.last) >= maxTaken {
		t.last = map[raft.ServerID]raftapi.Position{}
	}
	t.last[id] = last
}

func (t *taken) remove(id raft.ServerID) raftapi.Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.last[id]
	delete(t.last, id)
	return last
}

// InstallSnapshot sends a snapshot. If that is from a Restore which is still under way on
// this node, it returns when that ends: until then, raft would only send it again.
func (g Guard) InstallSnapshot(id raft.ServerID, target raft.ServerAddress,
	req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, content io.Reader,
) error {
	if g.deposed(req.Term) {
		return raft.ErrNotLeader
	}
	if later := g.outranked.by(req.Term); later > 0 {
		*resp = raft.InstallSnapshotResponse{Term: later}
		return nil
	}
	r := g.node.Load()
	restoring := r != nil && r.LastIndex() < req.LastLogIndex
	err := g.Transport.InstallSnapshot(id, target, req, resp, content)
	if err == nil {
		g.outranked.note(req.Term, resp.Term)
	}
	for restoring && err == nil && resp.Success && r.State() == raft.Leader && r.AppliedIndex() < req.LastLogIndex {
		time.Sleep(10 * time.Millisecond) // raft gives no signal
	}
	return err
}
