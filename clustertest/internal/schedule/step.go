package schedule

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/tempo"
	"github.com/raftonce/raftonce/clustertest/internal/watch"
	"github.com/raftonce/raftonce/internal/queue"
)

// errSkipped means that a fault could not be inflicted just now.
var errSkipped = errors.New("skipped")

// A fault is one kind of trouble.
type fault struct {
	name   string
	weight int
	// heavy faults take nodes out. They seldom overlap, or nothing would commit.
	heavy bool
	// longest bounds the time until it is undone, in heartbeat timeouts.
	longest float64
	// inflict is given a node that is awake.
	inflict func(r *run, node string) (effect, error)
}

// effect is what a fault has done.
type effect struct {
	undo     func() error // nil if the fault is over
	troubles []watch.Trouble
	// pending means that nothing has happened yet. The fault counts if it does.
	pending bool
}

// active is a fault in force.
type active struct {
	effect
	name, node string
	heavy      bool
	until      time.Time
}

// step tries one fault, and pauses.
func (r *run) step(ctx context.Context) error {
	r.detail = rand.New(rand.NewPCG(r.plan.Uint64(), 0))
	f, pause := r.Plan.pick(r.detail), tempo.UpTo(r.detail, r.Plan.Pause)
	if err := r.inflict(f); errors.Is(err, errSkipped) {
		pause /= 4
	} else if err != nil {
		return err
	}
	return r.pause(ctx, time.Now().Add(pause))
}

func (r *run) inflict(f fault) error {
	until := r.deadline(f.longest)
	overlaps := r.detail.IntN(r.Plan.Overlap) == 0

	r.noteJoined()
	nodes, leader := r.awake(), r.Rig.Leading()
	troubled := leader == "" || r.outage() || len(r.roster.joining) > 0
	again := slices.ContainsFunc(r.active, func(a active) bool { return a.name == f.name })
	if len(nodes) == 0 || (!overlaps && (again || (f.heavy && troubled))) {
		return errSkipped
	}
	node := r.victim(nodes, leader)
	if slices.ContainsFunc(r.active, func(a active) bool { return a.name == f.name && a.node == node }) {
		return errSkipped // it would add nothing, and the end of either would end both
	}
	e, err := f.inflict(r, node)
	if err != nil {
		return err
	}
	if !e.pending {
		r.Inflicted(f.name)
	}
	if e.undo != nil {
		r.activate(active{e, f.name, node, f.heavy, until})
	}
	return nil
}

// victim favours the leader, and the nodes that have a fault already: some harm takes two on one node.
func (r *run) victim(awake []string, leader string) string {
	favoured := []string{leader}
	if r.detail.IntN(2) == 0 {
		favoured = nil
		for _, a := range r.active {
			favoured = append(favoured, a.node)
		}
	}
	favoured = slices.DeleteFunc(favoured, func(id string) bool { return !slices.Contains(awake, id) })
	if r.detail.IntN(3) == 0 || len(favoured) == 0 {
		return tempo.Pick(r.detail, awake...)
	}
	return tempo.Pick(r.detail, favoured...)
}

// deadline draws the end of a fault. Squaring makes most of them short, and leaves room for more.
func (r *run) deadline(longest float64) time.Time {
	share := r.detail.Float64()
	return time.Now().Add(r.Rig.Tempo.Heartbeats(share * share * longest))
}

func (r *run) activate(a active) {
	r.active = append(r.active, a)
	r.sortActive()
}

func (r *run) sortActive() {
	slices.SortFunc(r.active, func(a, b active) int { return a.until.Compare(b.until) })
}

// pause ends the faults whose time is up, takes in what has happened meanwhile, and keeps watch.
func (r *run) pause(ctx context.Context, end time.Time) error {
	var crashes queue.Bell
	if r.Sim != nil {
		crashes = r.Sim.Crashes
	}
	for {
		if err := errors.Join(reap(r), r.look(), r.undo(time.Now())); err != nil || !time.Now().Before(end) {
			return err
		}
		wait := min(time.Until(end), r.Rig.Tempo.Heartbeat)
		if len(r.active) > 0 {
			wait = min(wait, time.Until(r.active[0].until))
		}
		select {
		case <-time.After(max(wait, 1)):
		case <-crashes:
		case t := <-r.tasks.finished:
			if err := r.finish(t); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *run) look() error {
	if err := r.check(); err != nil || r.watch == nil {
		return err
	}
	r.noteJoined()
	troubles := out(slices.Concat(r.roster.joining, r.roster.changing)...)
	if r.history.doubtful {
		troubles = out(r.Rig.IDs()...) // any of them may have a state that must be given up
	}
	for _, a := range r.active {
		troubles = append(troubles, a.troubles...)
	}
	return r.watch.Look(troubles)
}

func out(hosts ...string) (troubles []watch.Trouble) {
	for _, host := range hosts {
		troubles = append(troubles, watch.Trouble{Host: host, Harm: watch.Out})
	}
	return troubles
}

func (r *run) undo(now time.Time) (err error) {
	for len(r.active) > 0 && !r.active[0].until.After(now) {
		undo := r.active[0].undo
		r.active = r.active[1:]
		err = errors.Join(err, undo())
	}
	return err
}

func (r *run) outage() bool {
	return slices.ContainsFunc(r.active, func(a active) bool { return a.heavy })
}

func (r *run) awake() []string {
	return slices.DeleteFunc(r.Rig.IDs(), func(id string) bool { return !r.Rig.Awake(id) })
}
