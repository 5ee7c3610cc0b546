package clustertest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/solo"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

const (
	// idleSteps follow the last command, to deliver what it emitted.
	idleSteps = 8
	// longestIdle bounds the jump to a timer, which may be set for never.
	longestIdle = 365 * 24 * time.Hour
)

// trial is one call of CheckService. A step is a command, or idle time.
type trial struct {
	Config
	commands [][]byte
	unasked  bool   // leaves the queries out
	dir      string // has a directory for each database
	opened   int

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

func (t *trial) steps() int { return len(t.commands) + idleSteps }

// with calls use on a new service.
func (t *trial) with(use func(raftonce.Service) error) error {
	t.opened++
	dir := filepath.Join(t.dir, strconv.Itoa(t.opened))
	service, err := t.open("n1", dir)
	if err != nil {
		return err
	}
	return cmp.Or(use(service), wrap.Release(service), os.RemoveAll(dir))
}

// once runs every step on a new service.
func (t *trial) once(before func(*solo.Machine, int) error) error {
	return t.with(func(service raftonce.Service) error { return t.whole(service, before) })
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
		if err == nil && t.Invariant != nil {
			if err = t.Invariant(asGiven(service)); err != nil {
				err = fmt.Errorf("the invariant does not hold: %w", err)
			}
		}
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
		if err := rig.SameState(end.snapshot, t.end.snapshot, func() raftonce.Service { return t.Service("n1") }); err != nil {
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

func (t *trial) ending(m *solo.Machine, service raftonce.Service) (e ending, err error) {
	switch {
	case t.State != nil:
		e.state = t.State(asGiven(service))
	case !m.IsDurable(): // whose bytes depend on when it was committed
		e.snapshot, err = m.ServicePart()
	}
	return e, err
}
