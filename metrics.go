package raftonce

import (
	"time"

	metrics "github.com/hashicorp/go-metrics/compat"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
)

const metricsInterval = time.Second

// reporter sends a node's metrics to the sink that raft's own go to.
type reporter struct {
	node    *Node
	labels  []metrics.Label
	counted replica.Progress
	jumps   uint64
}

func newReporter(n *Node) *reporter {
	r := &reporter{node: n, labels: []metrics.Label{{Name: "node", Value: n.id}}}
	r.counted, r.jumps = n.machine.ProgressAndJumps()
	return r
}

func (r *reporter) report(running bool) {
	p, jumps := r.node.machine.ProgressAndJumps()
	status := r.node.Status()
	if jumps != r.jumps {
		r.jumps, r.counted = jumps, p // a snapshot's counts were not this node's work
	}
	for name, counts := range map[string][2]uint64{
		"commands":         {p.Commands, r.counted.Commands},
		"duplicates":       {p.Duplicates, r.counted.Duplicates},
		"expiries":         {p.Expiries, r.counted.Expiries},
		"unheard_failures": {p.Failures, r.counted.Failures},
	} {
		metrics.IncrCounterWithLabels([]string{"raftonce", name}, float32(counts[0]-min(counts[0], counts[1])), r.labels)
	}
	r.counted = p

	for name, value := range map[string]int{
		"sessions":       p.Sessions,
		"names":          p.Names,
		"keys":           p.Keys,
		"key_bytes":      p.KeyBytes,
		"timers":         p.Timers,
		"offers":         p.Offers,
		"events":         p.Events,
		"effects":        p.Effects,
		"backlog_bytes":  p.Backlog,
		"snapshot_bytes": int(status.SnapshotBytes),
		"diverged_at":    int(status.DivergedAt),
		"ready":          oneIf(running && r.node.Ready() == nil),
		"leader":         oneIf(running && r.node.raft.State() == raft.Leader),
	} {
		metrics.SetGaugeWithLabels([]string{"raftonce", name}, float32(value), r.labels)
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
