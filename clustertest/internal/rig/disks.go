package rig

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/clustertest/internal/disk"
)

// This file has the faults of real disks. Those of simulated ones belong to the Simulation.

var errNoPower = errors.New("the power has failed")

func segmentsOf(r *Rig, id string) (*disk.Real, error) {
	switch l := localOf(r.member(id)); {
	case l == nil:
		return nil, fmt.Errorf("node %q is down", id)
	case l.segments == nil:
		return nil, fmt.Errorf("node %q has a LogStore of yours, whose files the kit cannot reach", id)
	default:
		return l.segments, nil
	}
}

// FailLog makes every later write to a node's log fail with cause, until the node is started again.
func FailLog(r *Rig, id string, cause error) error {
	segments, err := segmentsOf(r, id)
	if err == nil {
		r.Log.Printf("the log of %s fails: %v", id, cause)
		segments.Fail(cause)
	}
	return err
}

// CutPower kills nodes at one moment, and loses any part of what their logs had not synced.
func CutPower(r *Rig, ids ...string) (err error) {
	all := make([]*disk.Real, len(ids))
	for i, id := range ids {
		if all[i], err = segmentsOf(r, id); err != nil {
			return err
		}
	}
	r.Log.Printf("cut the power of %q", ids)
	for _, segments := range all {
		segments.Fail(errNoPower)
	}
	for i, id := range ids {
		if killErr := r.Kill(id); !errors.Is(killErr, errNoPower) {
			err = errors.Join(err, killErr)
		}
		err = errors.Join(err, all[i].Lose())
	}
	return err
}
