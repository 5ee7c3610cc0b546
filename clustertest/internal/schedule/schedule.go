// Package schedule inflicts random faults on a cluster under load. It works in
// rounds: after each, the cluster is made whole, checked, and its history dropped.
package schedule

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/watch"
)

// Config describes a run.
type Config struct {
	Rig     *rig.Rig        // with no node started
	Sim     *rig.Simulation // the same rig, if it is simulated
	Load    *load.Load
	Probe   *probe.Load // may be nil
	Partner Partner     // may be nil
	Plan    Plan
	Seed    uint64
	Picture string // where Porcupine may write

	// Inflicted hears of each fault, and Checked of each round that has passed.
	Inflicted func(name string)
	Checked   func()
}

// Partner ties a run to that of another cluster.
type Partner interface {
	// Founded is called before the first fault.
	Founded() error
	// Settle is called after the last, when the cluster is whole and its clients are done.
	Settle(Losses) error
}

// run belongs to one goroutine, which alone starts and stops nodes.
type run struct {
	Config
	// plan is drawn from in the same way whatever the cluster does, so that a seed
	// keeps its sequence of faults. detail is seeded from it for each.
	plan, detail *rand.Rand
	watch        *watch.Watch    // nil on a real clock, where a busy machine would break its bounds
	faulting     context.Context // ends with the round's faults
	active       []active        // soonest first
	tasks        *tasks
	roster       roster
	history      history
}

// Run runs rounds until the time is up, ctx ends, or one has violations.
func Run(ctx context.Context, cfg Config) (violations []error) {
	r := &run{Config: cfg, tasks: newTasks(), roster: roster{size: len(cfg.Rig.IDs())}, faulting: ctx}
	seeds := rand.New(rand.NewPCG(cfg.Seed, 0))
	r.detail = rand.New(rand.NewPCG(cfg.Seed, 1))
	err := r.found()
	if err == nil && r.Partner != nil {
		err = r.Partner.Founded()
	}
	if err != nil {
		return []error{err}
	}
	for end := time.Now().Add(cfg.Plan.Duration); ; {
		r.plan = rand.New(rand.NewPCG(seeds.Uint64(), 0))
		if violations = r.round(ctx, min(cfg.Plan.Round, time.Until(end))); len(violations) > 0 {
			return violations
		}
		if r.Checked(); ctx.Err() != nil || !time.Now().Before(end) {
			return nil
		}
	}
}

// found starts the cluster. Simulated nodes that find each other by themselves meet the first faults
// meanwhile, unless they have a partner or an upgrade ahead.
func (r *run) found() error {
	if r.Sim == nil {
		return r.Rig.StartAll()
	}
	r.watch = watch.New(watch.Config{Sim: r.Sim, Answered: r.Load.Answered})
	if r.Plan.has(replay) {
		r.Rig.Net.Record()
	}
	if r.attached() {
		return r.Sim.Found()
	}
	r.roster.joining = r.Rig.IDs()
	switch {
	case r.Plan.has(upgrade):
		if err := r.Rig.StartAll(); err != nil {
			return err
		}
		return r.Sim.AwaitFormat()
	case r.Partner != nil:
		return r.Rig.StartAll()
	}
	return startAll(r, r.Rig.IDs())
}

func (r *run) attached() bool { return r.Sim != nil && r.Sim.Kind != rig.Started }

func (r *run) round(ctx context.Context, length time.Duration) []error {
	ctx, stop := context.WithCancel(ctx) // the load
	defer stop()
	faulting, stopFaults := context.WithTimeout(ctx, length)
	defer stopFaults()
	r.faulting, r.history = faulting, history{began: time.Now()}
	if r.watch != nil {
		r.watch.Begin()
	}
	wait, waitForProbe := r.Load.Start(ctx, r.plan.Uint64()), func(time.Duration) error { return nil }
	if seed := r.plan.Uint64(); r.Probe != nil {
		waitForProbe = r.Probe.Start(ctx, seed)
	}
	var err error
	for err == nil && faulting.Err() == nil {
		err = r.step(faulting)
	}
	if err == nil && r.Plan.Lulls {
		err = lull(ctx, r)
	}
	if stop(); err == nil {
		r.Rig.Log.Printf("all faults end")
		err = r.makeWhole()
	}
	if err != nil {
		found := r.violations(err)
		_, _ = wait(0), waitForProbe(0) // there may be no quorum to answer the callers
		return found
	}

	if err := errors.Join(wait(r.Rig.Tempo.Patience), waitForProbe(r.Rig.Tempo.Patience)); err != nil {
		return r.violations(err)
	}
	if r.Partner != nil {
		if err := r.Partner.Settle(Losses{len(r.history.lost), r.history.inexact}); err != nil {
			return r.violations(err)
		}
	}
	found := r.Load.Audit(r.plan, r.Picture, r.history.lost)
	if r.Probe != nil {
		found = append(found, r.Probe.Audit(len(r.history.lost) > 0)...)
	}
	return r.violations(append(found, r.Rig.Compare())...)
}

// makeWhole ends every fault, and waits until every node is ready.
func (r *run) makeWhole() error {
	if r.Sim != nil {
		r.Sim.Disarm()
	}
	for {
		if err := errors.Join(reap(r), r.undo(time.Now().Add(rig.Forever)), r.check()); err != nil {
			return err
		}
		if r.tasks.idle() {
			break
		}
		if err := r.finish(<-r.tasks.finished); err != nil {
			return err
		}
	}
	if err := r.settleRewind(); err != nil {
		return err
	}
	for _, id := range r.Rig.IDs() {
		if err := r.Rig.AwaitReady(id); err != nil {
			return err
		}
	}
	if r.roster.joining = nil; r.Plan.has(upgrade) {
		return r.finishUpgrade()
	}
	return nil
}

// check returns what is known to be wrong. A node that has stopped by itself must be
// seen before a fault restarts it.
func (r *run) check() error {
	j := r.Rig.Journal
	err := cmp.Or(j.TwoLeaders(), j.Broken(), j.Difference(), j.Failure(), r.Load.Failure())
	for _, id := range r.Rig.IDs() {
		if stopped := r.Rig.Err(id); r.history.doubtful && rig.Refuted(stopped) {
			r.history.refuted = append(r.history.refuted, id)
			err = cmp.Or(err, r.Rig.Kill(id))
		} else {
			err = cmp.Or(err, stopped)
		}
	}
	return err
}

// violations adds to found what the journal has seen, which is often its cause.
func (r *run) violations(found ...error) (all []error) {
	j := r.Rig.Journal
	for _, err := range append(found, j.Failure(), j.Broken(), j.TwoLeaders(), j.Difference(), j.Divergence()) {
		if err != nil && !errors.Is(errors.Join(all...), err) {
			all = append(all, err)
		}
	}
	if len(all) > 0 {
		r.Rig.Log.Violation(all[0])
	}
	return all
}
