package rig

import (
	"bytes"
	"fmt"
	"runtime/pprof"
	"strings"
	"time"
)

const lifeLabel = "clustertest-life"

// Labels marks the goroutines of a life, which inherit it from the one that started it.
func Labels(life string) pprof.LabelSet { return pprof.Labels(lifeLabel, life) }

// Vitals is what a simulated node says of itself, and what is true of it.
type Vitals struct {
	Life      string // differs after each start
	Ready     bool
	Leads     bool
	Term      uint64
	Committed uint64 // as far as its raft knows
	Applied   uint64 // as in raftonce.Status
	Stored    uint64 // the last entry on its disk
	// Congested says that commands wait for a full backlog. EffectsDone counts the effects that have left it.
	Congested   bool
	EffectsDone uint64

	Stalls        map[Work]time.Duration
	SnapshotBytes int64
	Connections   int // that raftonce has accepted
	OpenSnapshots int
}

// Vitals returns false unless the node is awake, and has not stopped.
func (s *Simulation) Vitals(id string) (Vitals, bool) {
	l, _ := s.awake(id).(*life)
	if l == nil {
		return Vitals{}, false
	}
	own, err := l.status()
	progress := l.inside.Machine.Progress()
	return Vitals{
		Congested: progress.Backlog > 0 && progress.Backlog >= progress.Settings.MaxBacklogBytes, EffectsDone: progress.EffectFloor,
		Life: l.label, Ready: own.Unready == "", Leads: own.Leads, Term: own.Term,
		Committed: l.node.Raft().CommitIndex(), Applied: own.Index, Stored: s.Disk(id).Last().Index,
		Stalls: l.stalls.now(), SnapshotBytes: l.inside.Machine.SnapshotSize(), OpenSnapshots: l.mount.Handles(),
		Connections: s.memory.Connections(s.address(id)),
	}, err == nil && !l.unplugged()
}

// Goroutines counts those of one life, and returns the stack that most of them have.
func Goroutines(life string) (count int, commonest string) {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a buffer takes all
	_, stacks, _ := strings.Cut(profile.String(), "\n")
	for stack := range strings.SplitSeq(stacks, "\n\n") { // the commonest first
		var n int
		if _, err := fmt.Sscan(stack, &n); err == nil && strings.Contains(stack, fmt.Sprintf("%q:%q", lifeLabel, life)) {
			if count += n; commonest == "" {
				commonest = stack
			}
		}
	}
	return count, commonest
}
