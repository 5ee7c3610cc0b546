package schedule

import (
	"errors"

	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// upgrade takes the next step of a rolling upgrade: it restarts a node on the new release,
// or has attached nodes make the switch.
func (r *run) upgrade(node string) (effect, error) {
	outdated := r.Sim.Outdated()
	switch {
	case len(outdated) > 0:
		node = tempo.Pick(r.detail, outdated...)
		defer r.Sim.Deploy(node)
		return tempo.Pick(r.detail, stop, stop, kill)(r, node)
	case r.attached() && !r.Sim.Switched(node):
		return r.tasks.start(upgrade, r.Sim.Switch, r.unlessRefused)
	}
	return effect{}, errSkipped
}

// finishUpgrade ends one on a cluster that is whole. Only then can all replicas be compared.
func (r *run) finishUpgrade() error {
	for _, id := range r.Sim.Outdated() {
		err := r.Rig.Stop(id)
		r.Sim.Deploy(id)
		if err = errors.Join(err, r.Rig.Start(id)); err == nil {
			err = r.Rig.AwaitReady(id)
		}
		if err != nil {
			return err
		}
		r.Inflicted(upgrade)
	}
	if r.attached() {
		if err := r.Sim.Switch(); err != nil {
			return err
		}
	}
	return r.Sim.AwaitSwitch()
}
