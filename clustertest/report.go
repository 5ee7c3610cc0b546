package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/schedule"
)

// What a run that has failed leaves in its directory.
const (
	logFile     = "log.txt"
	pictureFile = "history.html"
)

// Report counts what [Run] or [Simulate] has done so far.
type Report struct {
	Seed          uint64
	Elapsed       time.Duration
	Faults        map[string]int // by kind
	LeaderChanges int            // times that another node took the lead
	Commands      int            // that applied
	Offers        int            // of the kit's own that arrived
	Replays       int            // calls that got the reply stored under their key
	NotApplied    int            // calls that ended with raftonce.ErrNotApplied
	Unknown       int            // calls that ended with raftonce.ErrUnknownOutcome
	Violations    int
	// Checked counts, by kind, what else the kit's own load has done and checked:
	// queries, timers, events and so on.
	Checked map[string]int

	// These are set by Simulate alone.
	Clusters  int           // that have run, each with settings of its own
	Simulated time.Duration // the sum of their lifetimes
}

// String returns the report as one line.
func (r Report) String() string {
	faults := 0
	for _, n := range r.Faults {
		faults += n
	}
	line := fmt.Sprintf("seed=%d elapsed=%v faults=%d leader_changes=%d commands=%d offers=%d replays=%d not_applied=%d unknown=%d violations=%d",
		r.Seed, r.Elapsed.Round(time.Second), faults, r.LeaderChanges, r.Commands, r.Offers, r.Replays, r.NotApplied, r.Unknown, r.Violations)
	if r.Clusters > 0 {
		line += fmt.Sprintf(" clusters=%d simulated=%v", r.Clusters, r.Simulated.Round(time.Second))
	}
	return line
}

// add takes in the report of one simulated cluster.
func (r *Report) add(one Report) {
	r.Clusters++
	r.Simulated += one.Elapsed
	r.LeaderChanges += one.LeaderChanges
	r.Commands += one.Commands
	r.Offers += one.Offers
	r.Replays += one.Replays
	r.NotApplied += one.NotApplied
	r.Unknown += one.Unknown
	r.Violations += one.Violations
	for kind, n := range one.Faults {
		r.Faults[kind] += n
	}
	for kind, n := range one.Checked {
		r.Checked[kind] += n
	}
}

// inflict runs a schedule, in either world, and keeps report up to date.
func inflict(ctx context.Context, cfg schedule.Config, report *Report, progress func(Report)) error {
	began := time.Now()
	update := func() {
		t, p := cfg.Load.Totals, probe.Totals{}
		if cfg.Probe != nil {
			p = cfg.Probe.Totals
		}
		report.Checked = map[string]int{
			"queries": t.Queries, "reads on nodes": t.Reads, "cursors": p.Items, "passed deadlines": p.Late, "timers": p.Timers,
			"events": p.Events, "effects": p.Effects, "reports": p.Reports, "sessions": p.Sessions,
		}
		report.Elapsed, report.LeaderChanges = time.Since(began), cfg.Rig.Journal.LeaderChanges()
		report.Commands, report.Offers, report.Replays, report.NotApplied, report.Unknown = t.Commands, t.Offers, t.Replays, t.NotApplied, t.Unknown
	}
	cfg.Inflicted = func(name string) { report.Faults[name]++ }
	cfg.Checked = func() {
		update()
		progress(*report)
	}
	cfg.Checked()
	violations := schedule.Run(ctx, cfg)
	update()
	report.Violations = len(violations)
	return errors.Join(violations...)
}

// withEvidence adds the timeline to a violation, and keeps the log in dir.
func withEvidence(violation error, log *rig.Log, dir string) error {
	return errors.Join(violation, errors.New(log.Timeline()), os.WriteFile(filepath.Join(dir, logFile), []byte(log.String()+"\n"), 0o600))
}
