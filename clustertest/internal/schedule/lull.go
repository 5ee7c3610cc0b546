package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// lull ends a round's faults, but for some on a minority of the nodes. Those stay until the
// others have shown that they can go on. In a storm, the next fault would soon cure a cluster
// that is stuck, by chance.
func lull(ctx context.Context, r *run) error {
	r.Sim.Disarm()
	if r.detail.IntN(2) == 0 {
		keepOnMinority(r)
	} else if err := straggle(ctx, r); err != nil {
		return err
	}
	defer r.Load.Lighten()()
	err := errors.Join(r.undo(time.Now()), r.look())
	for since := time.Now().Add(r.Rig.Tempo.Heartbeat); err == nil && ctx.Err() == nil && r.watch.Awaits(since); {
		err = r.pause(ctx, time.Now().Add(r.Rig.Tempo.Heartbeat))
	}
	return err
}

// keepOnMinority has some faults stay, and the others end now.
func keepOnMinority(r *run) {
	var minority []string
	for i := range r.active {
		a, with := &r.active[i], slices.Clone(minority)
		for _, t := range a.troubles {
			if !slices.Contains(with, t.Host) {
				with = append(with, t.Host)
			}
		}
		a.until = time.Now()
		if len(a.troubles) > 0 && 2*len(with) < len(r.Rig.IDs()) && r.detail.IntN(4) > 0 {
			a.until, minority = a.until.Add(rig.Forever), with
		}
	}
	r.sortActive()
	r.Rig.Log.Printf("the faults end, but for some on %v", minority)
}

// straggle ends every fault. One follower is then left behind, and has to catch up under
// one of the plan's latent faults, which stays.
func straggle(ctx context.Context, r *run) error {
	kinds := slices.DeleteFunc(slices.Clone(r.Plan.faults), func(f fault) bool { return !named(slowSnapshot, slowRestore, narrow)(f) })
	if len(kinds) == 0 || len(r.Rig.IDs()) < 3 {
		keepOnMinority(r)
		return nil
	}
	r.Rig.Log.Printf("the faults end")
	if err := errors.Join(r.undo(time.Now().Add(rig.Forever)), r.pause(ctx, time.Now().Add(r.Rig.Tempo.Heartbeats(outage)))); err != nil {
		return err
	}
	followers := slices.DeleteFunc(r.awake(), func(id string) bool { return id == r.Rig.Leading() })
	if len(followers) == 0 {
		return nil
	}
	f, node := tempo.Pick(r.detail, kinds...), tempo.Pick(r.detail, followers...)
	e, err := f.inflict(r, node)
	if err != nil {
		return err
	}
	r.Inflicted(f.name)
	r.activate(active{effect: e, name: f.name, node: node, until: time.Now().Add(rig.Forever)})
	if _, err := r.strand(node); err != nil {
		return err
	}
	r.Inflicted(strand)
	return r.pause(ctx, time.Now().Add(r.Rig.Tempo.Heartbeats(strandedFor+1)))
}
