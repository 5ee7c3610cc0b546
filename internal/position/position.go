// Package position names and compares places in raft's log.
package position

import (
	"cmp"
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

// Last is the end of r's log, which may lie in its snapshot.
func Last(r *raft.Raft) Position {
	stats := r.Stats()
	log, snapshot := parse(stats, "last_log"), parse(stats, "last_snapshot")
	if snapshot.Index > log.Index {
		return snapshot
	}
	return log
}

// parse reads raft's statistics, the only place where it shows an entry's term.
func parse(stats map[string]string, name string) (p Position) {
	p.Term, _ = strconv.ParseUint(stats[name+"_term"], 10, 64)
	p.Index, _ = strconv.ParseUint(stats[name+"_index"], 10, 64)
	return p
}
