package schedule

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
	"github.com/raftonce/raftonce/clustertest/internal/watch"
)

// This file has the faults of a node: of its process, its disk, its service and its clock.

// down is the effect of a fault that has taken nodes down.
func (r *run) down(nodes ...string) effect {
	return effect{undo: func() error { return r.startAll(nodes) }, troubles: out(nodes...)}
}

// startAll passes over the nodes that another fault has started, removed or given up since.
func (r *run) startAll(nodes []string) (err error) {
	for _, id := range nodes {
		if r.Rig.Up(id) || !slices.Contains(r.Rig.IDs(), id) || slices.Contains(r.history.refuted, id) {
			continue
		}
		// A node writes some things only as it starts, founds or joins.
		if r.Plan.has(crash) && r.faulting.Err() == nil && r.detail.IntN(4) == 0 {
			r.activate(active{effect: r.trap(id), until: r.deadline(outage)})
		}
		err = errors.Join(err, r.Rig.Start(id))
	}
	return err
}

func (r *run) kill(node string) (effect, error) { return r.down(node), r.Rig.Kill(node) }
func (r *run) stop(node string) (effect, error) { return r.down(node), r.Rig.Stop(node) }

func (r *run) killAll(string) (_ effect, err error) {
	nodes := r.awake()
	for _, node := range nodes {
		err = errors.Join(err, r.Rig.Kill(node))
	}
	return r.down(nodes...), err
}

func (r *run) freeze(node string) (effect, error) {
	return effect{undo: func() error { return r.Rig.Freeze(node, false) }, troubles: out(node)}, r.Rig.Freeze(node, true)
}

// setTraps has the node, or each node, crash just before one of its next writes.
func (r *run) setTraps(node string) (effect, error) {
	if r.detail.IntN(3) == 0 {
		return r.trap(r.Rig.IDs()...), nil
	}
	return r.trap(node), nil
}

func (r *run) trap(nodes ...string) effect {
	// Nearly all writes go to the log, so the other stores get traps of their own.
	store := tempo.Pick(r.detail, "", disk.Log, disk.Stable, disk.Stable, disk.Snapshots)
	for _, id := range nodes {
		r.Sim.Disk(id).Set(disk.Trap{Store: store, Write: tempo.Between(r.detail, 1, 7)})
	}
	return effect{pending: true, undo: func() error {
		for _, id := range nodes {
			r.Sim.Disk(id).Set(disk.Trap{})
		}
		return nil
	}}
}

// reap finishes the crashes that traps have caused.
func (r *run) reap() (err error) {
	for _, id := range r.Rig.IDs() {
		if r.Sim != nil && r.Sim.Crashed(id) {
			r.Inflicted(crash)
			r.activate(active{effect: r.down(id), heavy: true, until: r.deadline(tempo.Pick(r.detail, 0.1, outage))})
			err = errors.Join(err, r.Rig.Kill(id))
		}
	}
	return err
}

func (r *run) drag(node string, work rig.Work, delay time.Duration) (effect, error) {
	trouble := watch.Trouble{Host: node, Harm: watch.Slow}
	if delay == rig.Forever && !r.attached() { // an attached leader does not give way
		trouble.Harm = watch.Out
	}
	r.Sim.Drag(node, work, delay)
	return effect{troubles: []watch.Trouble{trouble}, undo: func() error {
		r.Sim.Drag(node, work, 0)
		return nil
	}}, nil
}

// heartbeats draws a time between so many heartbeat timeouts.
func (r *run) heartbeats(least, most float64) time.Duration {
	return tempo.Between(r.detail, r.Rig.Tempo.Heartbeats(least), r.Rig.Tempo.Heartbeats(most))
}

func (r *run) hangDisk(node string) (effect, error)  { return r.drag(node, rig.Writing, rig.Forever) }
func (r *run) hangApply(node string) (effect, error) { return r.drag(node, rig.Applying, rig.Forever) }

func (r *run) slowDisk(node string) (effect, error) {
	return r.drag(node, rig.Writing, r.heartbeats(0.05, 4))
}

func (r *run) slowApply(node string) (effect, error) {
	return r.drag(node, rig.Applying, r.heartbeats(0.01, 2))
}

func (r *run) slowSnapshot(node string) (effect, error) {
	return r.drag(node, tempo.Pick(r.detail, rig.Snapshotting, rig.Persisting, rig.Persisting, rig.Saving), r.heartbeats(1, 60))
}

func (r *run) slowRestore(node string) (effect, error) {
	return r.drag(node, rig.Restoring, r.heartbeats(3, 60))
}

// flood has the program around a node add entries of its own to the log, whenever that node leads.
func (r *run) flood(node string) (effect, error) {
	ctx, stop := context.WithCancel(r.faulting)
	var flooding sync.WaitGroup
	entries := tempo.Between(r.detail, 4, 256)
	flooding.Go(func() { r.Sim.Flood(ctx, node, entries) })
	return effect{troubles: []watch.Trouble{{Host: node, Harm: watch.Slow}}, undo: func() error {
		stop()
		flooding.Wait()
		return nil
	}}, nil
}

// skew makes a node's wall clock jump either way, and back again.
func (r *run) skew(node string) (effect, error) {
	by := tempo.Between(r.detail, 10*time.Millisecond, 48*time.Hour).Round(time.Millisecond)
	r.Sim.Skew(node, tempo.Pick(r.detail, by, -by))
	return effect{undo: func() error {
		r.Sim.Skew(node, 0)
		return nil
	}}, nil
}
