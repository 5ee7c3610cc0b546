package clustertest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
)

// reruns is high because a map of two keys keeps its order 7 times in 8.
const reruns = 128

// CheckService checks a service alone, with no cluster, at Config.Version. It runs the commands,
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
// queries, which must change nothing. Config.Invariant must hold after each command.
// It ignores Config.Nodes and Config.Configure. Without Config.State, a field that a
// snapshot forgets is noticed only if a later reply, emission or snapshot depends on it.
func CheckService(cfg Config, commands ...[]byte) error {
	return withTrials(cfg.check(), commands, func(newTrial func(Config) *trial) error { return newTrial(cfg).run() })
}

// withTrials calls check, unless its configuration or its commands are of no use.
func withTrials(misconfigured error, commands [][]byte, check func(newTrial func(Config) *trial) error) error {
	err, dir := misconfigured, ""
	if err == nil && len(commands) == 0 {
		err = errors.New("a check needs at least one command")
	}
	if err == nil {
		dir, err = os.MkdirTemp("", "clustertest-")
	}
	if err == nil {
		err = cmp.Or(check(func(cfg Config) *trial { return &trial{Config: cfg, commands: commands, dir: dir} }), os.RemoveAll(dir))
	}
	if err != nil {
		return fmt.Errorf("clustertest: %w", err)
	}
	return nil
}

// understood returns an error if the first run has checked nothing.
func (t *trial) understood() error {
	if !slices.ContainsFunc(t.first.results[:len(t.commands)], func(r result) bool { return !r.unknown() }) {
		return errors.New("the service knows none of the commands, so nothing was checked; for a typed service, use Command.Encode")
	}
	return nil
}

func (t *trial) run() error {
	for i := range 1 + reruns {
		if err := t.once(); err != nil && i == 0 {
			return err
		} else if err != nil {
			return fmt.Errorf("the service is not deterministic: in a second run, %w", err)
		}
	}
	if err := t.understood(); err != nil {
		return err
	}
	t.unasked = true
	if err := t.once(); err != nil {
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
