package clustertest

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/solo"
	"github.com/raftonce/raftonce/internal/replica"
)

// maxPoints bounds the snapshots, each of which costs a replay.
const maxPoints = 512

// point is a snapshot taken before a step. The zero point is the start, with no snapshot.
type point struct {
	step     int
	bookmark solo.Bookmark
	snapshot []byte
}

// points takes snapshots during a run, and writes them at once or after it.
func (t *trial) points(late bool) (points []point, _ error) {
	var (
		views   []*replica.Snapshot // of the last points, which are not yet written
		written error
	)
	write := func() {
		for i, view := range views {
			snapshot, err := solo.Write(view)
			points[len(points)-len(views)+i].snapshot, written = snapshot, errors.Join(written, err)
		}
		views = nil
	}
	take := func(m *solo.Machine, step int) error {
		if len(points)*t.steps() > step*maxPoints {
			return nil
		}
		view, err := m.View()
		if err != nil {
			return err
		}
		if points, views = append(points, point{step: step, bookmark: m.Bookmark()}), append(views, view); !late {
			write()
		}
		return written
	}
	err := t.with(func(service raftonce.Service) error {
		defer write()
		return t.play(service, point{}, take)
	})
	if err != nil {
		return nil, fmt.Errorf("in a run with snapshots, %w", err)
	}
	return points, written
}

// replay goes on from each point, in a new service or in one that has run all steps.
func (t *trial) replay(points []point, used bool) error {
	if used {
		return t.with(func(service raftonce.Service) error {
			err := t.play(service, point{}, nil)
			for i := 0; i < len(points) && err == nil; i++ {
				err = t.goOn(service, points[i])
			}
			return err
		})
	}
	for _, p := range points {
		if err := t.with(func(service raftonce.Service) error { return t.goOn(service, p) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) goOn(service raftonce.Service, p point) error {
	if err := t.play(service, p, nil); err != nil {
		return fmt.Errorf("after a snapshot taken before %s, %w", t.name(p.step), err)
	}
	return nil
}
