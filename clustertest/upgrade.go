package clustertest

import (
	"fmt"

	"github.com/raftonce/raftonce/internal/pack"
	"github.com/raftonce/raftonce/internal/replica"
)

// CheckUpgrade checks that a cluster can go from the old release of a service to the next by a
// rolling restart. Each Config gives a release with its Version. Give the commands that clients
// send, the new ones too. They are run as [CheckService] runs them, and it returns an error unless
//
//   - before the switch, both releases give the same replies and emit the same, but for the
//     wording of errors: so they can share a cluster, and the next can replay the old log;
//   - each does so from a snapshot of the other's, taken at any point: so a node can go back;
//   - with the switch at any point, a node that has a snapshot of the old release's, or one from after
//     the switch, does just what one does that has replayed the log, and ends in the same state;
//   - after the switch, a typed service can still read what the old release took or emitted;
//   - the switch is deterministic, and the next release passes CheckService;
//   - a typed command of the old release has the same bytes in the next, so that its idempotency key
//     still fits when a new client retries it.
//
// The error names the command. Where it can, and always for a typed service's commands, replies
// and messages, it names the field too, and says what to do.
func CheckUpgrade(old, next Config, commands ...[]byte) error {
	return withTrials(next.checkFollows(old), commands, func(newTrial func(Config) *trial) error {
		u := &upgrade{old: newTrial(old), waiting: newTrial(next), next: newTrial(next)}
		u.waiting.Version = old.Version
		for _, check := range []func() error{u.checkOld, u.checkMixed, u.checkNext, u.checkKeys, u.checkGoingBack, u.checkOldSnapshots, u.checkSwitches} {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	})
}

// upgrade is one call of CheckUpgrade.
type upgrade struct {
	old     *trial
	waiting *trial // the next release, before the switch
	next    *trial // and in a cluster that it has founded

	oldPoints []point
	oldValues map[[2]string]bool // the names and bytes of the typed values that it has read or emitted
}

func (u *upgrade) checkOld() (err error) {
	if err = u.old.once(); err == nil {
		err = u.old.understood()
	}
	if err == nil {
		u.oldValues = valuesOf(*u.old.first)
		u.oldPoints, err = u.old.points(false)
	}
	return within("in the old release alone", err)
}

func within(situation string, err error) error {
	if err != nil {
		return fmt.Errorf("%s, %w", situation, err)
	}
	return nil
}

func (u *upgrade) checkMixed() error {
	failure := u.waiting.once()
	if u.waiting.first == nil {
		return within("in the new release", failure)
	}
	if i, differs := u.departure(*u.waiting.first); differs {
		failure = fmt.Errorf("%s: %s", u.old.name(i), u.explain(u.old.first.results[i], u.waiting.first.results[i]))
	}
	return within("in a mixed cluster, and on replay of the old log", failure)
}

// departure returns the first step at which a course before the switch is not the old release's.
func (u *upgrade) departure(c course) (step int, found bool) {
	for i, got := range c.results {
		if got.hash != u.old.first.results[c.start+i].hash {
			return c.start + i, true
		}
	}
	return 0, false
}

func (u *upgrade) checkNext() error {
	return within(fmt.Sprintf("at version %d", u.next.Version), u.next.run())
}

func (u *upgrade) checkKeys() error {
	for i, cmd := range u.old.commands {
		if advice := u.explainKey(cmd, u.old.first.results[i], u.next.first.results[i]); advice != "" {
			return fmt.Errorf("with a key that crosses the deploy, %s would get ErrKeyReused when a new client retries it: %s", u.old.name(i), advice)
		}
	}
	return nil
}

func valuesOf(c course) map[[2]string]bool {
	values := map[[2]string]bool{}
	for _, r := range c.results {
		for _, t := range r.traces {
			if _, err := pack.Recode(t.Type, t.Value); err == nil && t.Role != replica.Replied {
				values[[2]string{t.Name, string(t.Value)}] = true
			}
		}
	}
	return values
}

// checkReadable looks for a message of the old release's, such as a timer's, that the next cannot decode.
func (u *upgrade) checkReadable(c course) error {
	for i, r := range c.results {
		for _, t := range r.traces {
			if t.Role != replica.Taken || !u.oldValues[[2]string{t.Name, string(t.Value)}] {
				continue
			}
			if _, err := pack.Recode(t.Type, t.Value); err != nil {
				return fmt.Errorf("at %s, the new release cannot read a %q of the old one's (%w); keep the types of its fields", u.old.name(i), t.Name, err)
			}
		}
	}
	return nil
}

func (u *upgrade) checkGoingBack() error {
	points, err := u.waiting.points(false)
	for i := 0; i < len(points) && err == nil; i++ {
		got, failure := u.old.course(points[i], nil)
		failure = u.old.match(got, failure, *u.old.first, "after a replay")
		err = u.old.blameSnapshot(points[i], failure, "keep it in the new release's snapshots as it was")
	}
	return within("on going back", err)
}

// checkOldSnapshots makes no switch. It cannot compare states, whose new fields may differ until then.
func (u *upgrade) checkOldSnapshots() error {
	for _, p := range u.oldPoints {
		got, failure := u.waiting.course(p, nil)
		if i, differs := u.departure(got); differs {
			failure = fmt.Errorf("%s got %.200s, or emitted, unlike a node that has replayed the log", u.old.name(i), got.results[i-got.start])
		}
		if failure != nil {
			return within("from an old snapshot", u.waiting.blameSnapshot(p, failure, "read it from the old release's snapshots"))
		}
	}
	return nil
}
