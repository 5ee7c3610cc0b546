package schedule

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// This file has the faults of a node's disk, and of its power.

// harms names the fault that each kind of trap belongs to.
var harms = map[disk.Harm]string{disk.Crash: crash, disk.PowerCut: powerTrap, disk.FailedSync: failedSync, disk.FullDisk: fullDisk}

// setTraps returns the fault that sets a trap for one of the next writes of the node, or of each node.
func setTraps(harm disk.Harm) func(*run, string) (effect, error) {
	return func(r *run, node string) (effect, error) {
		if harm.Err() != nil && !r.Sim.GuardsStores() {
			return effect{}, errSkipped // what follows a failed write is the program's business
		}
		if r.detail.IntN(3) == 0 {
			return trap(r, harm, r.Rig.IDs()...), nil
		}
		return trap(r, harm, node), nil
	}
}

func trap(r *run, harm disk.Harm, nodes ...string) effect {
	// Nearly all writes go to the log, so the other stores get traps of their own.
	store := tempo.Pick(r.detail, "", disk.Log, disk.Stable, disk.Stable, disk.Snapshots)
	if r.Sim.HasDatabase() && r.detail.IntN(2) == 0 {
		store = disk.Database
	}
	for _, id := range nodes {
		r.Sim.Disk(id).Set(disk.Trap{Store: store, Write: tempo.Between(r.detail, 1, 12), Harm: harm})
	}
	return effect{pending: true, undo: func() error {
		for _, id := range nodes {
			r.Sim.Disk(id).Set(disk.Trap{})
		}
		return nil
	}}
}

// trapStart may set a trap for a node that is about to start: it writes most as it starts, founds or joins.
func trapStart(r *run, id string) {
	if harm := tempo.Pick(r.detail, disk.Crash, disk.PowerCut); r.Plan.has(harms[harm]) && r.faulting.Err() == nil && r.detail.IntN(2) == 0 {
		r.activate(active{effect: trap(r, harm, id), until: r.deadline(outage)})
	}
}

// reap finishes the crashes that traps have caused.
func reap(r *run) (err error) {
	if r.Sim == nil {
		return nil
	}
	for _, id := range r.Rig.IDs() {
		if harm := r.Sim.Crashed(id); harm != "" {
			r.Inflicted(harms[harm])
			r.activate(active{effect: down(r, id), heavy: true, until: r.deadline(tempo.Pick(r.detail, 0.1, outage))})
			err = errors.Join(err, r.Rig.Kill(id))
		}
	}
	return err
}

func cutPower(r *run, node string) (effect, error) { return down(r, node), r.Sim.CutPower(node) }

// cutAllPower reaches the nodes that are down too, whose last writes may still be in the cache.
func cutAllPower(r *run, _ string) (_ effect, err error) {
	nodes := r.awake()
	for _, id := range r.Rig.IDs() {
		if !r.Rig.Up(id) || slices.Contains(nodes, id) {
			err = errors.Join(err, r.Sim.CutPower(id))
		}
	}
	return down(r, nodes...), err
}

// flipBit damages the disk of a node that has been closed. The node must start with all that it had,
// or else refuse to, and then it joins again with an empty disk, as its error advises.
func flipBit(r *run, node string) (effect, error) {
	if !r.mayWipe() {
		return effect{}, errSkipped
	}
	clean, err := r.Sim.StopCleanly(node)
	if err != nil || !clean {
		return effect{undo: down(r, node).undo, troubles: out(node), pending: true}, err
	}
	store := tempo.Pick(r.detail, disk.Log, disk.Log, disk.Stable, disk.Snapshots)
	if store == disk.Snapshots && r.Sim.HasDatabase() {
		store = disk.Log // such a node does not read its snapshot as it starts, and only raft's files check one as it is sent
	}
	where := r.Sim.Disk(node).Flip(store, r.detail)
	r.Rig.Log.Printf("flip a bit on %s: %s", node, cmp.Or(where, "there is none"))
	switch err := r.Rig.Start(node); {
	case err == nil:
		return effect{pending: where == ""}, nil
	case where == "" || !strings.Contains(err.Error(), storage.WayOut) && !errors.Is(err, wire.ErrFormat):
		return effect{}, err
	}
	r.roster.joining = []string{node}
	return down(r, node), r.Rig.Wipe(node)
}

// outrunDisk has a bare quorum go on while its leader's disk hangs, and then cuts their power. That leader returns
// first, with the nodes that were left out. What was acked without its disk is then lost.
func outrunDisk(r *run, _ string) (_ effect, err error) {
	leader := r.Rig.Leading()
	others := slices.DeleteFunc(r.awake(), func(id string) bool { return id == leader })
	needed := len(r.Rig.IDs()) / 2
	if leader == "" || len(others) < needed || !r.Sim.HasSegments() {
		return effect{}, errSkipped
	}
	followers, leftOut := others[:needed], others[needed:]
	for _, id := range leftOut {
		err = errors.Join(err, r.Rig.Kill(id))
	}
	r.Sim.Drag(leader, rig.Writing, rig.Forever)
	cut := func() (err error) {
		for _, id := range slices.Concat(followers, []string{leader}) {
			err = errors.Join(err, r.Sim.CutPower(id))
		}
		r.Sim.Drag(leader, rig.Writing, 0)
		r.activate(active{effect: down(r, followers...), heavy: true, until: time.Now().Add(heartbeats(r, 1, 2*outage))})
		return errors.Join(err, startAll(r, slices.Concat(leftOut, []string{leader})))
	}
	r.activate(active{effect: effect{undo: cut, troubles: out(r.Rig.IDs()...)}, heavy: true, until: time.Now().Add(heartbeats(r, 0.5, 2))})
	return effect{}, err
}
