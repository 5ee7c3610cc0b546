package replica

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// These decide what EffectOn returns, so they are part of the log's format.
const (
	// What an effect and a lane count for, beyond the body and the name.
	laneEffectCost = 128
	laneCost       = 256

	defaultLaneBytes      = 4 << 20
	defaultTotalLaneBytes = 256 << 20
	// The last quarter of the total is for lanes that hold less than this part of their own
	// limit. So lanes that are stuck do not take the room of those that move.
	shortLane = 256
)

var errNoLane = errors.New("a lane's name cannot be empty")

// lanes holds the effects that EffectOn has emitted, until they are handled.
type lanes struct {
	wire.LanesItem
	byName  map[string]*lane  // none is empty
	byAge   queue.Heap[*lane] // all of byName
	links   map[string]*wire.LinkItem
	effects int // in all lanes
	cost    int // of those, and of the lanes themselves

	// Unless they are nil, these have the rows that are out of date. An effect that is gone is nil.
	changedEffects map[uint64]*wire.EffectItem
	changedLinks   map[string]bool
}

type lane struct {
	effects []*wire.EffectItem // by number
	cost    int                // of those
	noted   uint64             // the latest entry whose Result lists this lane; not replicated
	place   int
}

func (l *lane) Before(other *lane) bool { return l.effects[0].Number < other.effects[0].Number }
func (l *lane) Place() *int             { return &l.place }

// waiting returns the effects of a lane, which may have none.
func (ls *lanes) waiting(name string) []*wire.EffectItem {
	if l := ls.byName[name]; l != nil {
		return l.effects
	}
	return nil
}

// push takes effect, and makes all of a lane share one copy of its name.
func (ls *lanes) push(effect *wire.EffectItem) *lane {
	l := ls.byName[effect.Lane]
	if l != nil {
		effect.Lane = l.effects[0].Lane
		l.effects = append(l.effects, effect)
	} else {
		if ls.byName == nil {
			ls.byName = map[string]*lane{}
		}
		effect.Lane = strings.Clone(effect.Lane)
		l = &lane{effects: []*wire.EffectItem{effect}}
		ls.byName[effect.Lane] = l
		ls.byAge.Put(l)
		ls.cost += laneCost + len(effect.Lane)
	}
	ls.count(l, effect, 1)
	if ls.changedEffects != nil {
		ls.changedEffects[effect.Number] = effect
	}
	return l
}

func (ls *lanes) count(l *lane, effect *wire.EffectItem, sign int) {
	cost := sign * (laneEffectCost + len(effect.Body))
	l.cost, ls.cost, ls.effects = l.cost+cost, ls.cost+cost, ls.effects+sign
}

// drop removes the first n effects of a lane.
func (ls *lanes) drop(name string, n int) {
	l := ls.byName[name]
	ls.byAge.Remove(l)
	for range n {
		effect := queue.Pop(&l.effects)
		ls.count(l, effect, -1)
		if ls.changedEffects[effect.Number] != nil {
			delete(ls.changedEffects, effect.Number) // it never had a row
		} else if ls.changedEffects != nil {
			ls.changedEffects[effect.Number] = nil
		}
	}
	if len(l.effects) > 0 {
		ls.byAge.Put(l)
		return
	}
	ls.cost -= laneCost + len(name)
	if delete(ls.byName, name); len(ls.byName) == 0 {
		ls.byName = nil // a map never shrinks
	}
}

// laneLimits returns those of each lane, and of all.
func (s *state) laneLimits() (each, total int) {
	each = cmp.Or(s.lanes.Settings.MaxBytes, max(defaultLaneBytes, 2*s.Settings.MaxMessageBytes))
	return each, cmp.Or(s.lanes.Settings.MaxTotalBytes, max(defaultTotalLaneBytes, 4*each))
}

// admit returns an error unless a lane may take an effect of that size.
func (s *state) admit(name string, size int) error {
	each, total := s.laneLimits()
	held, cost := 0, laneEffectCost+size
	all := s.lanes.cost + cost
	if l := s.lanes.byName[name]; l != nil {
		held = l.cost
	} else {
		all += laneCost + len(name)
	}
	switch most := min(s.Settings.MaxMessageBytes, each-laneEffectCost, total-laneEffectCost-laneCost-len(name)); {
	case s.Versions.Format < wire.LaneFormat:
		return wire.NeedsLaneFormat("EffectOn")
	case name == "":
		return errNoLane
	case len(name) > wire.MaxLabel:
		return wire.TooLarge("a lane's name", len(name), wire.MaxLabel)
	case size > most:
		return wire.TooLarge("an effect", size, max(most, 0))
	case held+cost > each:
		return fmt.Errorf("%w: %q has %d bytes waiting, and the limit is %d", wire.ErrLaneFull, name, held, each)
	case all > total || (all > total-total/4 && held > each/shortLane):
		return fmt.Errorf("%w: %q has %d bytes waiting, and all lanes have %d of their %d", wire.ErrLaneFull, name, held, s.lanes.cost, total)
	}
	return nil
}

// EffectOn queues body in a lane, or changes nothing.
func (c *Invocation) EffectOn(name string, body []byte) error {
	s := c.state
	if err := s.admit(name, len(body)); err != nil {
		return err
	}
	s.mix(hashLane, []byte(name))
	s.mix(hashLane, body)
	if s.lanes.Era == 0 {
		// Two histories may have the same log's time, if that was ahead. They hardly have the same wall time.
		// Nothing of the service's goes into it: replicas must agree on an effect even if a reply has differed.
		s.lanes.Era = draw(s.Settings.Cluster[:], uint64(c.wall), s.Index)
	}
	s.lanes.Last++
	effect := &wire.EffectItem{
		Position: wire.Position{Era: s.lanes.Era, Number: s.lanes.Last, Emitted: s.Now},
		Lane:     name, Service: c.running().Service(), Body: bytes.Clone(body),
	}
	if l := s.lanes.push(effect); l.noted != s.Index {
		l.noted = s.Index
		c.result.noteLane(effect.Lane)
	}
	return nil
}
