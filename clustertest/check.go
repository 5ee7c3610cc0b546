package clustertest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
)

// reruns is high because a map of two keys keeps its order 7 times in 8.
const reruns = 128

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
// queries, which must change nothing. Config.Invariant must hold after each command.
// It ignores Config.Nodes and Config.Configure. Without Config.State, a field that a
// snapshot forgets is noticed only if a later reply, emission or snapshot depends on it.
func CheckService(cfg Config, commands ...[]byte) error {
	err := cfg.check()
	if err == nil && len(commands) == 0 {
		err = errors.New("CheckService needs at least one command")
	}
	t := &trial{Config: cfg, commands: commands}
	if err == nil {
		t.dir, err = os.MkdirTemp("", "clustertest-")
	}
	if err == nil {
		err = cmp.Or(t.run(), os.RemoveAll(t.dir))
	}
	if err != nil {
		return fmt.Errorf("clustertest: %w", err)
	}
	return nil
}

func (t *trial) run() error {
	for i := range 1 + reruns {
		if err := t.once(nil); err != nil && i == 0 {
			return err
		} else if err != nil {
			return fmt.Errorf("the service is not deterministic: in a second run, %w", err)
		}
	}
	if t.understood == 0 {
		return errors.New("the service knows none of the commands, so nothing was checked; for a typed service, use Command.Encode")
	}
	t.unasked = true
	if err := t.once(nil); err != nil {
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
