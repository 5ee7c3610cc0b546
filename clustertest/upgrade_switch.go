package clustertest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/raftonce/raftonce/clustertest/internal/solo"
)

// checkSwitches makes the switch at each of the old release's points. Each is tried from the snapshot there, and from
// the one before, since a node runs commands between its restart and the switch.
func (u *upgrade) checkSwitches() error {
	points := u.oldPoints
	last := slices.IndexFunc(points, func(p point) bool { return p.step >= len(u.old.commands) })
	if last < 0 {
		last = len(points) - 1
	}
	fullest := slices.MaxFunc(points[:last+1], func(a, b point) int { return cmp.Compare(len(a.snapshot), len(b.snapshot)) })
	for i, p := range points {
		s, from := &changeover{upgrade: u, step: p.step}, points[max(i-1, 0):i+1]
		if i == last {
			from = points[:i+1]
		}
		if err := s.check(from, i == last || p.step == fullest.step); err != nil {
			return err
		}
	}
	return nil
}

// changeover is the next release, with the switch before one step.
type changeover struct {
	*upgrade
	step int

	want     course // of a node that has replayed the log
	migrated point  // taken just after the switch
}

func (c *changeover) check(from []point, rerun bool) (err error) {
	situation := "with the switch before " + c.old.name(c.step)
	if c.want, err = c.waiting.course(point{}, c.switchAndSave); err != nil {
		return within(situation, err)
	}
	if err := c.checkReadable(c.want); err != nil {
		return within(situation, err)
	}
	differs := c.checkSnapshots(from, situation)
	// Chance must not be taken for a fault of a snapshot.
	for i := 0; i < reruns && (rerun || differs != nil); i++ {
		if err := c.sameFrom(point{}, c.makeSwitch); err != nil {
			return fmt.Errorf("%s, the new release is not deterministic: %w", situation, err)
		}
	}
	return differs
}

func (c *changeover) checkSnapshots(old []point, situation string) error {
	const advice = "before the switch, leave it as the old release would, and at the switch give it its value (typed.OnUpgrade, or VersionRaised)"
	for _, p := range slices.Backward(old) {
		if err := c.sameFrom(p, c.makeSwitch); err != nil {
			return within("from an old snapshot", c.waiting.blameSnapshot(p, within(situation, err), advice))
		}
	}
	return within(situation+", a snapshot does not hold all of the state that the switch leaves, such as a map that two fields share; after one",
		c.sameFrom(c.migrated, nil))
}

func (c *changeover) sameFrom(p point, before hook) error {
	got, failure := c.waiting.course(p, before)
	return c.waiting.match(got, failure, c.want, "on another node")
}

func (c *changeover) makeSwitch(m *solo.Machine, step int) error {
	if step != c.step {
		return nil
	}
	return m.Upgrade(c.next.Version)
}

func (c *changeover) switchAndSave(m *solo.Machine, step int) error {
	if err := c.makeSwitch(m, step); err != nil || step != c.step {
		return err
	}
	view, err := m.View()
	if err == nil {
		c.migrated = point{step: step, bookmark: m.Bookmark()}
		c.migrated.snapshot, err = solo.Write(view)
	}
	return err
}
