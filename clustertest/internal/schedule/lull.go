package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/rig"
)

// lull ends a round's faults, but for some on a minority of the nodes. Those stay until the
// others have shown that they can go on. In a storm, the next fault would soon cure a cluster
// that is stuck, by chance.
func (r *run) lull(ctx context.Context) error {
	r.Sim.Disarm()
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

	err := errors.Join(r.undo(time.Now()), r.look())
	for since := time.Now().Add(r.Rig.Tempo.Heartbeat); err == nil && ctx.Err() == nil && r.watch.Awaits(since); {
		err = r.pause(ctx, time.Now().Add(r.Rig.Tempo.Heartbeat))
	}
	return err
}
