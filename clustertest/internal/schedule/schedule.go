// Package schedule inflicts random faults on a cluster under load. It works in
// rounds: after each, the cluster is made whole, checked, and its history dropped.
package schedule

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

const (
	// SessionTTL is short enough for some sessions to expire.
	SessionTTL = 1500 * time.Millisecond
	// KeyRetention outlasts a round, which is as long as the load repeats a key.
	KeyRetention = time.Minute

	roundTime     = 10 * time.Second
	roundCommands = 40_000
	longestPause  = 120 * time.Millisecond // between two faults
)

// Config describes a run.
type Config struct {
	Rig      *rig.Rig // started
	Load     *load.Load
	Probe    *probe.Load
	Seed     uint64
	Duration time.Duration
	Picture  string // where Porcupine may write

	// Inflicted hears of each fault, and Checked of each round that has passed.
	Inflicted func(name string)
	Checked   func()
}

type run struct {
	Config
	// plan is drawn from in the same way whatever the cluster does, so that a seed
	// keeps its sequence of faults. detail is seeded from it for each.
	plan, detail *rand.Rand
	active       []active // soonest first
	size         int      // of the cluster at the start
	joiner       string   // was wiped or added, and has not been ready since
}

type active struct {
	until time.Time
	heavy bool
	undo  func() error
}

// Run runs rounds until the time is up, ctx ends, or one has violations.
func Run(ctx context.Context, cfg Config) (violations []error) {
	r := &run{Config: cfg, size: len(cfg.Rig.IDs())}
	seeds := rand.New(rand.NewPCG(cfg.Seed, 0))
	length := min(roundTime, roundCommands*time.Second/time.Duration(cfg.Load.Rate))
	for end := time.Now().Add(cfg.Duration); ; {
		r.plan = rand.New(rand.NewPCG(seeds.Uint64(), 0))
		if violations = r.round(ctx, min(length, time.Until(end))); len(violations) > 0 {
			return violations
		}
		if r.Checked(); ctx.Err() != nil || !time.Now().Before(end) {
			return nil
		}
	}
}

func (r *run) round(ctx context.Context, length time.Duration) []error {
	ctx, stop := context.WithTimeout(ctx, length)
	defer stop()
	wait := r.Load.Start(ctx, r.plan.Uint64())
	waitForProbe := r.Probe.Start(ctx, r.plan.Uint64())
	var err error
	for err == nil && ctx.Err() == nil && r.sound() {
		err = r.step(ctx)
	}
	stop()
	if err != nil {
		r.Rig.Log.Printf("the round ends early: %v", err)
	}
	err = errors.Join(err, r.undo(time.Now().Add(time.Hour)), r.Rig.Stopped())
	if err == nil && r.joiner != "" {
		err = r.Rig.AwaitReady(r.joiner)
	}
	if err != nil {
		r.Load.Patience = 0 // there may be no quorum to answer the callers
		_, _ = wait(), waitForProbe(0)
		return r.violations(err)
	}

	if err := errors.Join(wait(), waitForProbe(r.Load.Patience)); err != nil {
		return r.violations(err)
	}
	found := slices.Concat(r.Load.Audit(r.plan, r.Picture), r.Probe.Audit(r.Load.Patience))
	return r.violations(append(found, r.Rig.Compare())...)
}

// sound reports whether nothing is known to be wrong yet. A node that has stopped
// by itself must be seen before a fault restarts it.
func (r *run) sound() bool {
	j := r.Rig.Journal
	return cmp.Or(j.TwoLeaders(), j.Difference(), j.Failure(), r.Rig.Stopped()) == nil
}

// violations adds to found what the journal has seen, which is often its cause.
func (r *run) violations(found ...error) (all []error) {
	j := r.Rig.Journal
	for _, err := range append(found, j.Failure(), j.TwoLeaders(), j.Difference(), j.Divergence()) {
		if err != nil && !slices.Contains(all, err) {
			all = append(all, err)
		}
	}
	return all
}

// step tries one fault, pauses, and ends the faults whose time is up.
func (r *run) step(ctx context.Context) error {
	r.detail = rand.New(rand.NewPCG(r.plan.Uint64(), 0))
	f, pause := r.pickFault(), time.Duration(r.detail.Int64N(int64(longestPause)))
	switch err := r.inflict(f); {
	case err == nil:
		r.Inflicted(f.name)
	case errors.Is(err, errSkipped):
		pause /= 4
	default:
		return err
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return r.undo(time.Now())
}

func (r *run) pickFault() fault {
	total := 0
	for _, f := range faults {
		total += f.weight
	}
	roll := r.detail.IntN(total)
	return faults[slices.IndexFunc(faults, func(f fault) bool {
		roll -= f.weight
		return roll < 0
	})]
}

func (r *run) inflict(f fault) error {
	// Squaring makes most faults short, and leaves room for more of them.
	share := r.detail.Float64()
	until := time.Now().Add(time.Duration(share * share * float64(f.longest)))
	overlaps, hitsLeader := r.detail.IntN(12) == 0, r.detail.IntN(3) == 0

	r.noteJoined()
	nodes, leader := r.awake(), r.Rig.Leading()
	troubled := leader == "" || r.outage()
	if len(nodes) == 0 || (f.heavy && troubled && (!overlaps || r.joiner != "")) {
		return errSkipped
	}
	node := pick(r.detail, nodes)
	if hitsLeader && leader != "" {
		node = leader
	}
	if f.heavy && r.joiner != "" && !r.canSpare(2) {
		node = r.joiner
	}
	undo, err := f.inflict(r, node)
	if err == nil && undo != nil {
		r.active = append(r.active, active{until, f.heavy, undo})
		slices.SortFunc(r.active, func(a, b active) int { return a.until.Compare(b.until) })
	}
	return err
}

func (r *run) undo(now time.Time) (err error) {
	for len(r.active) > 0 && !r.active[0].until.After(now) {
		err = errors.Join(err, r.active[0].undo())
		r.active = r.active[1:]
	}
	return err
}

func (r *run) awake() []string {
	return slices.DeleteFunc(r.Rig.IDs(), func(id string) bool { return !r.Rig.Awake(id) })
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }
