package clustertest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/solo"
	"github.com/raftonce/raftonce/internal/replica"
)

const (
	// reruns is high because a map of two keys keeps its order 7 times in 8.
	reruns = 128
	// maxPoints bounds the snapshots, each of which costs a replay.
	maxPoints = 512
	// idleSteps follow the last command, to deliver what it emitted.
	idleSteps = 8
	// longestIdle bounds the jump to a timer, which may be set for never.
	longestIdle = 365 * 24 * time.Hour
)

// CheckService checks a service alone, with no cluster. It runs the commands,
// a second apart by the log's time, from a session that has subscribed. Then it
// jumps to the next timer a few times, and halfway through those it closes the
// session and opens another. It returns an error unless it gets the same replies,
// answers to Config.Queries, offers, timers, events, effects and final state
//
//   - each time that it runs them again, on a new service;
//   - from a snapshot taken at any point, restored into a new service;
//   - from that snapshot, restored into a service that has run them all;
//   - from a view taken at that point, and written only after the last command.
//
// Past 500 commands, it spreads 512 points evenly. It also runs them with no
// queries, which must change nothing. It uses only the Service, State and Queries
// of cfg. Without State, a field that a snapshot forgets is noticed only if a
// later reply, emission or snapshot depends on it.
func CheckService(cfg Config, commands ...[]byte) error {
	err := cfg.check()
	if err == nil && len(commands) == 0 {
		err = errors.New("CheckService needs at least one command")
	}
	if err == nil {
		err = (&trial{Config: cfg, commands: commands}).run()
	}
	if err != nil {
		return fmt.Errorf("clustertest: %w", err)
	}
	return nil
}

// trial is one call of CheckService. A step is a command, or idle time.
type trial struct {
	Config
	commands [][]byte
	unasked  bool // leaves the queries out

	// What the first run did.
	results    []result // by step
	end        ending
	understood int // how often a command was not raftonce.ErrUnknownCommand
}

type result struct {
	reply   string
	answers string
	hash    uint64 // of all replies and emissions so far
}

type ending struct {
	snapshot []byte
	state    string
}

// point is a snapshot taken before a step.
type point struct {
	step     int
	bookmark solo.Bookmark
	snapshot []byte
}

func (t *trial) steps() int              { return len(t.commands) + idleSteps }
func (t *trial) fresh() raftonce.Service { return t.Service("n1") }

func (t *trial) run() error {
	for i := range 1 + reruns {
		if err := t.whole(t.fresh(), nil); err != nil && i == 0 {
			return err
		} else if err != nil {
			return fmt.Errorf("the service is not deterministic: in a second run, %w", err)
		}
	}
	if t.understood == 0 {
		return errors.New("the service knows none of the commands, so nothing was checked; for a typed service, use Command.Encode")
	}
	t.unasked = true
	if err := t.whole(t.fresh(), nil); err != nil {
		return fmt.Errorf("a query changes the state: in a run without them, %w", err)
	}
	t.unasked = false
	prompt, err := t.points(false)
	if err != nil {
		return err
	}
	if err := t.replay(prompt, false); err != nil {
		return fmt.Errorf("a snapshot does not hold the whole state: %w", err)
	}
	if err := t.replay(prompt, true); err != nil {
		return fmt.Errorf("the service's Restore does not replace the whole state: in a service that was in use, %w", err)
	}
	late, err := t.points(true)
	if err == nil {
		err = t.replay(late, false)
	}
	if err != nil {
		return fmt.Errorf("a view changes with later commands, so Snapshot must copy more: %w", err)
	}
	return nil
}

// whole runs every step, and calls before, if set, before each.
func (t *trial) whole(service raftonce.Service, before func(*solo.Machine, int) error) error {
	m := solo.New(service, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	return t.play(m, service, 0, before)
}

// play runs the steps from first on. The first run sets what later ones must match.
func (t *trial) play(m *solo.Machine, service raftonce.Service, first int, before func(*solo.Machine, int) error) error {
	recording := t.results == nil
	for i := first; i < t.steps(); i++ {
		if before != nil {
			if err := before(m, i); err != nil {
				return err
			}
		}
		got, err := t.step(m, i)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", t.name(i), err)
		case recording:
			t.results = append(t.results, got)
		case got.reply != t.results[i].reply:
			return fmt.Errorf("%s got %.200s, and the first time %.200s", t.name(i), got.reply, t.results[i].reply)
		case got.answers != t.results[i].answers && !t.unasked:
			return fmt.Errorf("after %s, the queries got %.200s, and the first time %.200s", t.name(i), got.answers, t.results[i].answers)
		case got.hash != t.results[i].hash:
			return fmt.Errorf("the service emitted, or answered a delivery, differently at %s", t.name(i))
		}
	}
	end, err := t.ending(m, service)
	switch {
	case err != nil:
		return err
	case recording:
		t.end = end
	case end.state != t.end.state:
		return fmt.Errorf("the final state is %.200q, and the first time %.200q", end.state, t.end.state)
	case t.State == nil:
		if err := rig.SameState(end.snapshot, t.end.snapshot, t.fresh); err != nil {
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
	pause := time.Second
	if p := m.Progress(); i >= len(t.commands) && p.Timers > 0 && p.Due > p.Now {
		pause = min(time.Duration(p.Due-p.Now), longestIdle)
	}
	if err := m.Step(pause); err != nil {
		return r, err
	}
	if i < len(t.commands) {
		reply, err := m.Submit(t.commands[i])
		// Only an error's text crosses the log.
		if r.reply = describe(reply, err); err == nil || !strings.HasPrefix(err.Error(), raftonce.ErrUnknownCommand.Error()) {
			t.understood++
		}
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

func (t *trial) ending(m *solo.Machine, service raftonce.Service) (e ending, _ error) {
	if t.State != nil {
		return ending{state: t.State(service)}, nil
	}
	view, err := m.View()
	if err != nil {
		return e, err
	}
	defer view.Release()
	_, e.snapshot, err = rig.Split(view)
	return e, err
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
	err := t.whole(t.fresh(), func(m *solo.Machine, step int) error {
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
	})
	if write(); err != nil {
		return nil, fmt.Errorf("in a run with snapshots, %w", err)
	}
	return points, written
}

// replay goes on from each point, in a new service or in one that has run all steps.
func (t *trial) replay(points []point, used bool) error {
	service := t.fresh()
	if used {
		if err := t.whole(service, nil); err != nil {
			return err
		}
	}
	for _, p := range points {
		if !used {
			service = t.fresh()
		}
		m, err := solo.Resume(service, p.snapshot, p.bookmark)
		if err == nil {
			err = t.play(m, service, p.step, nil)
		}
		if err != nil {
			return fmt.Errorf("after a snapshot taken before %s, %w", t.name(p.step), err)
		}
	}
	return nil
}
