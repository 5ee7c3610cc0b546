package replica

import (
	"cmp"
	"slices"

	"github.com/raftonce/raftonce/internal/wire"
)

// This file shows the lanes to the leader's outbox, and to operators. To them, the effects
// that have no lane are in the lane "". A machine that has stopped shows none.

// Extent says which effects of a lane wait. Neither number ever goes down, but for a restore.
type Extent struct {
	Lane    string
	Floor   uint64 // none through this number does
	Last    uint64 // nor any after this one
	Waiting int
	Link    *wire.LinkItem // nil unless it is marked as a link's; it must not be modified
	Index   uint64         // of the entry after which this was so
}

func (s *state) extent(lane string) Extent {
	effects := s.waiting(lane)
	e := Extent{Lane: lane, Floor: s.lanes.Last, Last: s.lanes.Last, Waiting: len(effects), Link: s.lanes.links[lane], Index: s.Index}
	if len(effects) > 0 {
		e.Lane, e.Floor, e.Last = effects[0].Lane, effects[0].Number-1, effects[len(effects)-1].Number
	} else if lane == "" {
		e.Floor, e.Last = s.EffectFloor, s.EffectFloor
	}
	return e
}

// Extents describes every link, and every lane in which effects wait, the one with the oldest first.
func (m *Machine) Extents() (all []Extent) {
	_ = m.Read(func() {
		s := m.judge.state
		all = append(all, s.extent(""))
		for name := range s.lanes.byName {
			all = append(all, s.extent(name))
		}
		for name := range s.lanes.links {
			all = append(all, s.extent(name))
		}
	})
	slices.SortFunc(all, func(a, b Extent) int { return cmp.Compare(a.Floor, b.Floor) })
	return all
}

// Lane is part of one lane, as it was at one entry. Nothing in it may be modified.
type Lane struct {
	Extent
	Effects  []*wire.EffectItem
	Era      uint64 // the current one, or 0
	Restores uint64 // as of [Process.Restores]
}

// Lane returns a lane with up to n of its effects, whose numbers are above after.
func (m *Machine) Lane(name string, after uint64, n int) (lane Lane) {
	_ = m.Read(func() {
		s := m.judge.state
		all := s.waiting(name)
		rest := all[countThrough(all, after):]
		lane = Lane{Extent: s.extent(name), Effects: slices.Clone(rest[:min(n, len(rest))]), Era: s.lanes.Era, Restores: m.Restores()}
	})
	return lane
}

// Front is the first effect of a lane, which must not be modified.
type Front struct {
	*wire.EffectItem
	Waiting int // in its lane
}

// Fronts returns up to n of those of the named lanes, by number, after a given one.
func (m *Machine) Fronts(after uint64, n int) (fronts []Front) {
	_ = m.Read(func() {
		for _, l := range m.judge.state.lanes.byAge {
			if l.effects[0].Number > after {
				fronts = append(fronts, Front{l.effects[0], len(l.effects)})
			}
		}
	})
	slices.SortFunc(fronts, func(a, b Front) int { return cmp.Compare(a.Number, b.Number) })
	return fronts[:min(n, len(fronts))]
}
