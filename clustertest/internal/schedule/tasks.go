package schedule

import (
	"context"
	"errors"
)

// tasks are an operator's requests, which go on while other faults come and go. One of
// each kind runs at a time.
type tasks struct {
	busy     map[string]bool
	finished chan task
}

type task struct {
	name string
	err  error
	// then runs on the schedule's goroutine, and returns errSkipped if the fault does not count.
	then func(error) error
}

func newTasks() *tasks {
	return &tasks{busy: map[string]bool{}, finished: make(chan task, len(soakFaults)+len(simulatedFaults))}
}

func (t *tasks) idle() bool { return len(t.busy) == 0 }

// start runs work, which must neither start nor stop a node.
func (t *tasks) start(name string, work func() error, then func(error) error) (effect, error) {
	if t.busy[name] {
		return effect{}, errSkipped
	}
	t.busy[name] = true
	go func() { t.finished <- task{name, work(), then} }()
	return effect{pending: true}, nil
}

func (r *run) finish(t task) error {
	delete(r.tasks.busy, t.name)
	switch err := t.then(t.err); {
	case err == nil:
		r.Inflicted(t.name)
	case !errors.Is(err, errSkipped):
		return err
	}
	return nil
}

// unlessRefused is for what raft may decline while other faults are in force.
func (r *run) unlessRefused(err error) error {
	if err == nil {
		return nil
	}
	r.Rig.Log.Printf("a request failed: %q", err)
	return errSkipped
}

// insist returns work that may fail only once the round's faults have ended.
func insist(faulting context.Context, work func() error) func() error {
	return func() error {
		for {
			last := faulting.Err() != nil
			if err := work(); err == nil || last {
				return err
			}
		}
	}
}
