package schedule

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
	"github.com/raftonce/raftonce/clustertest/internal/watch"
)

// This file has the faults of a node: of its process, its speed and its clock.

// down is the effect of a fault that has taken nodes down.
func down(r *run, nodes ...string) effect {
	return effect{undo: func() error { return startAll(r, nodes) }, troubles: out(nodes...)}
}

// startAll passes over the nodes that another fault has started, removed or given up since.
func startAll(r *run, nodes []string) (err error) {
	for _, id := range nodes {
		if r.Rig.Up(id) || !slices.Contains(r.Rig.IDs(), id) || slices.Contains(r.history.refuted, id) {
			continue
		}
		trapStart(r, id)
		err = errors.Join(err, r.Rig.Start(id))
	}
	return err
}

func kill(r *run, node string) (effect, error) { return down(r, node), r.Rig.Kill(node) }
func stop(r *run, node string) (effect, error) { return down(r, node), r.Rig.Stop(node) }

func killAll(r *run, _ string) (_ effect, err error) {
	nodes := r.awake()
	for _, node := range nodes {
		err = errors.Join(err, r.Rig.Kill(node))
	}
	return down(r, nodes...), err
}

func freeze(r *run, node string) (effect, error) {
	return effect{undo: func() error { return r.Rig.Freeze(node, false) }, troubles: out(node)}, r.Rig.Freeze(node, true)
}

func drag(r *run, node string, work rig.Work, delay time.Duration) (effect, error) {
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
func heartbeats(r *run, least, most float64) time.Duration {
	return tempo.Between(r.detail, r.Rig.Tempo.Heartbeats(least), r.Rig.Tempo.Heartbeats(most))
}

func hangDisk(r *run, node string) (effect, error)  { return drag(r, node, rig.Writing, rig.Forever) }
func hangApply(r *run, node string) (effect, error) { return drag(r, node, rig.Applying, rig.Forever) }

func dragDisk(r *run, node string) (effect, error) {
	return drag(r, node, rig.Writing, heartbeats(r, 0.05, 4))
}

func dragApply(r *run, node string) (effect, error) {
	return drag(r, node, rig.Applying, heartbeats(r, 0.01, 2))
}

func dragSnapshot(r *run, node string) (effect, error) {
	return drag(r, node, tempo.Pick(r.detail, rig.Snapshotting, rig.Persisting, rig.Persisting, rig.Saving), heartbeats(r, 1, 60))
}

func dragRestore(r *run, node string) (effect, error) {
	return drag(r, node, rig.Restoring, heartbeats(r, 3, 60))
}

// floodLog has the program around a node add entries of its own to the log, whenever that node leads.
func floodLog(r *run, node string) (effect, error) {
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
func skew(r *run, node string) (effect, error) {
	by := tempo.Between(r.detail, 10*time.Millisecond, 48*time.Hour).Round(time.Millisecond)
	r.Sim.Skew(node, tempo.Pick(r.detail, by, -by))
	return effect{undo: func() error {
		r.Sim.Skew(node, 0)
		return nil
	}}, nil
}
