// Package raftapi supplies what the API of hashicorp/raft lacks: places in its log, waits
// that can be given up, and a logger that writes to slog.
package raftapi

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/raft"
)

// Position is the place of an entry.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Compare orders the ends of two logs as an election does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Index, other.Index))
}

// LastPosition is the end of r's log, which may lie in its snapshot.
func LastPosition(r *raft.Raft) Position {
	stats := r.Stats()
	log, snapshot := parse(stats, "last_log"), parse(stats, "last_snapshot")
	if snapshot.Index > log.Index {
		return snapshot
	}
	return log
}

// SnapshotPosition is the place of the last entry in r's newest snapshot.
func SnapshotPosition(r *raft.Raft) Position { return parse(r.Stats(), "last_snapshot") }

// Contradicts reports whether p and other cannot lie in one log, whose terms never fall.
func (p Position) Contradicts(other Position) bool {
	if p.Index == other.Index {
		return p.Term != other.Term
	}
	return (p.Index < other.Index && p.Term > other.Term) || (p.Index > other.Index && p.Term < other.Term)
}

// ContradictedBy reports whether the leader that sent req has no entry p.
func (p Position) ContradictedBy(req *raft.AppendEntriesRequest) bool {
	if req.PrevLogEntry > 0 && p.Contradicts(Position{req.PrevLogTerm, req.PrevLogEntry}) {
		return true
	}
	return slices.ContainsFunc(req.Entries, func(l *raft.Log) bool { return p.Contradicts(Position{l.Term, l.Index}) })
}

// Through is how far a follower's log equals the leader's once it has taken req.
func Through(req *raft.AppendEntriesRequest) Position {
	if n := len(req.Entries); n > 0 {
		return Position{req.Entries[n-1].Term, req.Entries[n-1].Index}
	}
	return Position{req.PrevLogTerm, req.PrevLogEntry}
}

// IsHeartbeat reports whether req vouches for no entry.
func IsHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

// parse reads raft's statistics, the only place where it shows an entry's term.
func parse(stats map[string]string, name string) (p Position) {
	p.Term, _ = strconv.ParseUint(stats[name+"_term"], 10, 64)
	p.Index, _ = strconv.ParseUint(stats[name+"_index"], 10, 64)
	return p
}
