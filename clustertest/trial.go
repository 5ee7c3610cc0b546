package clustertest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/solo"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/replica"
)

const (
	// idleSteps follow the last command, to deliver what it emitted.
	idleSteps = 8
	// longestIdle bounds the jump to a timer, which may be set for never.
	longestIdle = 365 * 24 * time.Hour
)

// trial runs one release of a service through the steps, again and again. A step is a command, or idle time.
type trial struct {
	Config
	commands [][]byte
	unasked  bool   // leaves the queries out
	dir      string // has a directory for each database

	first *course // what later runs must match
}

// course is what a service did, from some step on.
type course struct {
	start   int
	results []result
	end     ending
}

type result struct {
	reply   []byte
	err     error
	answers string
	hash    uint64 // of all replies and emissions so far, but for the wording of errors
	traces  []replica.Trace
}

func (r result) unknown() bool { return errors.Is(r.err, raftonce.ErrUnknownCommand) }

func (r result) String() string { return describe(r.reply, r.err) }

type ending struct {
	snapshot []byte
	state    string
}

// hook is called before each step.
type hook func(m *solo.Machine, step int) error

func (t *trial) steps() int { return len(t.commands) + idleSteps }

// with calls use on a new service.
func (t *trial) with(use func(raftonce.Service) error) error {
	dir := filepath.Join(t.dir, rand.Text())
	service, err := t.open("n1", dir)
	if err != nil {
		return err
	}
	return cmp.Or(use(service), wrap.Release(service), os.RemoveAll(dir))
}

// once runs every step on a new service.
func (t *trial) once() error {
	return t.with(func(service raftonce.Service) error { return t.play(service, point{}, nil) })
}

// play is follow for a run that must match the first.
func (t *trial) play(service raftonce.Service, from point, before hook) error {
	got, err := t.follow(service, from, before)
	if t.first == nil {
		t.first = &got
		return err
	}
	return t.match(got, err, *t.first, "the first time")
}

// machine returns one that has got as far as a point.
func (t *trial) machine(service raftonce.Service, at point) (*solo.Machine, error) {
	if at.snapshot == nil {
		return solo.New(service, t.Version, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), nil
	}
	return solo.Resume(service, at.snapshot, at.bookmark)
}

// follow runs the steps from a point on. before may be nil. With an error, it returns the course so far.
func (t *trial) follow(service raftonce.Service, from point, before hook) (c course, _ error) {
	c.start = from.step
	m, err := t.machine(service, from)
	if err != nil {
		return c, err
	}
	for i := from.step; i < t.steps(); i++ {
		if before != nil {
			if err := before(m, i); err != nil {
				return c, err
			}
		}
		got, err := t.step(m, i)
		if err == nil && t.Invariant != nil {
			if err = t.Invariant(asGiven(service)); err != nil {
				err = fmt.Errorf("the invariant does not hold: %w", err)
			}
		}
		if err != nil {
			return c, fmt.Errorf("%s: %w", t.name(i), err)
		}
		c.results = append(c.results, got)
	}
	c.end, err = t.ending(m, service)
	return c, err
}

// match returns how a course, which may have ended in a failure, differs from a whole one of the same release.
func (t *trial) match(got course, failure error, want course, when string) error {
	for i, own := range got.results {
		i += got.start
		switch other := want.results[i]; {
		case own.String() != other.String():
			return fmt.Errorf("%s got %.200s, and %s %.200s", t.name(i), own, when, other)
		case own.answers != other.answers && !t.unasked:
			return fmt.Errorf("after %s, the queries got %.200s, and %s %.200s", t.name(i), own.answers, when, other.answers)
		case own.hash != other.hash:
			return fmt.Errorf("the service emitted, or answered a delivery, differently at %s", t.name(i))
		}
	}
	switch {
	case failure != nil:
		return failure
	case got.end.state != want.end.state:
		return fmt.Errorf("the final state is %.200q, and %s %.200q", got.end.state, when, want.end.state)
	case t.State == nil:
		if err := rig.SameState(got.end.snapshot, want.end.snapshot, func() raftonce.Service { return t.Service("n1") }); err != nil {
			return fmt.Errorf("the final states differ: %w", err)
		}
	}
	return nil
}

func (t *trial) name(step int) string {
	if step >= len(t.commands) {
		return "the time after the last command"
	}
	return fmt.Sprintf("command %d (%.60q)", step, t.commands[step])
}

func (t *trial) step(m *solo.Machine, i int) (r result, _ error) {
	m.Trace(func(trace replica.Trace) {
		trace.Value = bytes.Clone(trace.Value)
		r.traces = append(r.traces, trace)
	})
	pause := time.Second
	if p := m.Progress(); i >= len(t.commands) && p.Timers > 0 && p.Due > p.Now {
		pause = min(time.Duration(p.Due-p.Now), longestIdle)
	}
	if err := m.Step(pause); err != nil {
		return r, err
	}
	if i < len(t.commands) {
		r.reply, r.err = m.Submit(t.commands[i])
	} else if i == len(t.commands)+idleSteps/2 {
		if err := m.Reopen(); err != nil {
			return r, err
		}
	}
	if !t.unasked {
		for _, query := range t.Queries {
			reply, err := m.Ask(query)
			if errors.Is(err, raftonce.ErrNoQuerier) {
				return r, fmt.Errorf("Config.Queries is set: %w", err)
			}
			r.answers += "[" + describe(reply, err) + "]"
		}
	}
	r.hash = m.Progress().Hash
	return r, m.Err()
}

func describe(reply []byte, err error) string {
	if err != nil {
		return fmt.Sprintf("the error %q", err)
	}
	return fmt.Sprintf("%q", reply)
}

func (t *trial) ending(m *solo.Machine, service raftonce.Service) (e ending, err error) {
	switch {
	case t.State != nil:
		e.state = t.State(asGiven(service))
	case !m.IsDurable(): // whose bytes depend on when it was committed
		e.snapshot, err = m.ServicePart()
	}
	return e, err
}

// course is follow on a new service.
func (t *trial) course(from point, before hook) (c course, err error) {
	err = t.with(func(service raftonce.Service) error {
		c, err = t.follow(service, from, before)
		return err
	})
	return c, err
}
