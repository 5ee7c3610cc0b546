package admin

import (
	"time"

	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/replica"
)

// A node's metrics go to the program's go-metrics sink. docs/metrics.md lists them.

// ReportInterval is the time between reports.
const ReportInterval = time.Second

func key(name string) []string { return []string{"raftonce", name} }

// Committed records how long an entry took, from its append to its verdicts.
func Committed(node string, appended time.Time) {
	measure(node, "commit", appended)
	sample(node, "commit_duration_seconds", float32(time.Since(appended).Seconds()))
}

// Health is what a report says beyond the replicated state.
type Health struct {
	Ready, Leads  bool
	SnapshotBytes int64
}

// Reporter reports on one node. It is not safe for concurrent use.
type Reporter struct {
	machine  *replica.Machine
	server   *leader.Server
	node     string
	failures uint64 // of effects, as last reported
	counted  replica.Progress
	jumps    uint64
}

// NewReporter counts from the machine's state as it is now.
func NewReporter(node string, machine *replica.Machine, server *leader.Server) *Reporter {
	r := &Reporter{machine: machine, server: server, node: node}
	r.counted, r.jumps = machine.ProgressAndJumps()
	return r
}

// Report sets the gauges, and raises the counters.
func (r *Reporter) Report(health Health) {
	p, jumps := r.machine.ProgressAndJumps()
	if jumps != r.jumps {
		r.jumps, r.counted = jumps, p // a snapshot's counts were not this node's work
	}
	// Each has the name that was released, and one by Prometheus's conventions. That is not the first
	// with a suffix, since OpenMetrics would take the two for one family.
	for _, c := range []struct {
		released, name string
		now, before    uint64
	}{
		{"commands", "commands_applied_total", p.Commands, r.counted.Commands},
		{"duplicates", "duplicates_dropped_total", p.Duplicates, r.counted.Duplicates},
		{"expiries", "sessions_expired_total", p.Expiries, r.counted.Expiries},
		{"unheard_failures", "unheard_errors_total", p.Failures, r.counted.Failures},
	} {
		rise := float32(c.now - min(c.now, c.before))
		count(r.node, c.released, rise)
		count(r.node, c.name, rise)
	}
	r.counted = p
	r.reportEffects(p)

	for name, value := range map[string]int{
		"sessions":       p.Sessions,
		"names":          p.Names,
		"keys":           p.Keys,
		"key_bytes":      p.KeyBytes,
		"timers":         p.Timers,
		"offers":         p.Offers,
		"events":         p.Events,
		"effects":        p.Effects,
		"lanes":          p.Lanes,
		"lane_bytes":     p.LaneBytes,
		"backlog_bytes":  p.Backlog,
		"snapshot_bytes": int(health.SnapshotBytes),
		"diverged_at":    int(r.machine.Diverged()),
		"ready":          oneIf(health.Ready),
		"leader":         oneIf(health.Leads),
	} {
		gauge(r.node, name, float32(value))
	}
}

// reportEffects has no label for a lane or a link: there may be any number, with names that come from users.
func (r *Reporter) reportEffects(p replica.Progress) {
	failures := r.server.EffectFailures()
	count(r.node, "effect_failures_total", float32(failures-r.failures))
	r.failures = failures

	var age time.Duration
	if p.Effects > 0 {
		age = logTime(p).Sub(time.Unix(0, p.OldestEffect))
	}
	gauge(r.node, "oldest_effect_age_seconds", float32(age.Seconds()))

	troubled := 0
	if o := r.server.Outbox(); o != nil {
		for _, link := range o.Links() {
			troubled += oneIf(link.Problem != "")
		}
	}
	gauge(r.node, "link_problems", float32(troubled))
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
