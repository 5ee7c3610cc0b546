package watch

import (
	"cmp"
	"fmt"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

// These are what Node.Ready promises, and a second for its own looks.
const (
	// maxStall is how long some work may be stuck.
	maxStall = 6 * time.Second
	// maxLag is 5 seconds since a node heard of the commit index, and twice 5 behind that: it
	// times one entry at a time.
	maxLag = 16 * time.Second
)

// readiness holds what nodes say against what is true.
type readiness struct {
	rewound  bool
	seen     map[string]rig.Vitals // the last of each node
	misledAt map[string]time.Time  // when each last followed a leader that could not know that it was deposed
	applied  []mark                // the highest entry that any node had, oldest first; only one is older than the lag allowed
}

type mark struct {
	at    time.Time
	index uint64
}

func (r *readiness) look(sim *rig.Simulation, nodes map[string]rig.Vitals, lastElected string) error {
	lag := maxLag + sim.Net.State().Lateness // a node takes a late copy of a request for news
	// A new leader learns how far the log is committed only with its own first commit. It may have led only between two
	// looks, and its requests may arrive later still.
	if leader := cmp.Or(latestLeader(nodes), lastElected); leader != "" {
		knew := r.seen[leader]
		for i := range r.applied {
			// Its commit index would not do as the mark: that may be an entry of raft's own, which Applied passes over.
			if r.applied[i].index > max(knew.Committed, knew.Applied) {
				r.applied[i].index = knew.Applied
			}
		}
	}
	if r.seen == nil {
		r.seen, r.misledAt = map[string]rig.Vitals{}, map[string]time.Time{}
	}
	latest := mark{at: time.Now()}
	for id, node := range nodes {
		latest.index, r.seen[id] = max(latest.index, node.Applied), node
	}
	r.applied = append(r.applied, latest)
	for len(r.applied) > 1 && time.Since(r.applied[1].at) > lag {
		r.applied = r.applied[1:]
	}
	// Raft's own transport takes an old connection for a new one, however old it is.
	old, misled := r.applied[0], r.rewound || (sim.Kind != rig.Started && time.Since(sim.Net.Replayed()) < maxLag)
	for id, node := range nodes {
		if sim.Kind != rig.Started && followsDeposed(node, nodes) {
			r.misledAt[id] = time.Now()
		}
		if !node.Ready {
			continue
		}
		for work, stalled := range node.Stalls {
			if stalled > maxStall && sees(sim, work) {
				return fmt.Errorf("%s says that it is ready, while %s is slow, and one has taken %v", id, work, stalled.Round(time.Millisecond))
			}
		}
		if ago := time.Since(old.at); !misled && time.Since(r.misledAt[id]) > lag && ago > lag && node.Applied < old.index {
			return fmt.Errorf("%s says that it is ready at entry %d, and entry %d was applied elsewhere %v ago", id, node.Applied, old.index, ago.Round(time.Millisecond))
		}
	}
	return nil
}

// followsDeposed reports whether a node's leader is of a term that is over, and hangs in a
// write. Raft does not check its lease meanwhile, and only a node from Start resigns without raft.
func followsDeposed(node rig.Vitals, nodes map[string]rig.Vitals) bool {
	hangs, over := false, false
	for _, other := range nodes {
		hangs = hangs || !node.Leads && other.Leads && other.Term == node.Term && other.Stalls[rig.Writing] >= time.Second
		over = over || other.Term > node.Term
	}
	return hangs && over
}

// sees reports whether a node must notice that some work hangs. Commands go on while a
// snapshot is written, and an attached node cannot see its disk.
func sees(sim *rig.Simulation, work rig.Work) bool {
	return work != rig.Persisting && work != rig.Saving && (work != rig.Writing || sim.GuardsStores())
}
