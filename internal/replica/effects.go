package replica

import (
	"bytes"
	"cmp"
	"sort"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// Effect queues msg for the leader's handler.
func (c *Invocation) Effect(msg []byte) {
	s := c.state
	if !c.fits("an effect", len(msg), s.Settings.MaxMessageBytes) {
		return
	}
	s.mix(hashEffect, msg)
	s.queueEffect(&wire.EffectItem{
		Position: wire.Position{Number: s.EffectFloor + uint64(len(s.effects)) + 1, Emitted: s.Now},
		Service:  c.running().Service(),
		Body:     bytes.Clone(msg),
	})
}

func (s *state) queueEffect(effect *wire.EffectItem) {
	s.effects = append(s.effects, effect)
	s.effectCost += itemCost + len(effect.Body)
}

// finishEffects frees the effects through a number. A repeat does no harm.
func (s *state) finishEffects(through uint64) {
	for ; s.EffectFloor < through && len(s.effects) > 0; s.EffectFloor++ {
		s.effectCost -= itemCost + len(queue.Pop(&s.effects).Body)
	}
}

// holdsDeliveries reports whether so many effects wait that offers and timers, which
// could add more without end, must wait too. New commands have stopped long before.
func (s *state) holdsDeliveries() bool { return s.effectCost/4 > s.Settings.MaxBacklogBytes }

// waiting returns the effects of a lane by number, or for "", those that have none.
func (s *state) waiting(lane string) []*wire.EffectItem {
	if lane == "" {
		return s.effects
	}
	return s.lanes.waiting(lane)
}

// countThrough returns how many of the effects have that number or a lower one.
func countThrough(effects []*wire.EffectItem, number uint64) int {
	return sort.Search(len(effects), func(i int) bool { return effects[i].Number > number })
}

// handled runs a report in the step that takes its effect away. So it runs once, however many
// leaders have handled that effect.
func (j *judge) handled(r *wire.Handled, v *Verdict) {
	s := j.state
	effects := s.waiting(r.Lane)
	n := countThrough(effects, r.Number)
	if v.NotFound = n == 0 || effects[n-1].Position != r.Position; v.NotFound {
		return
	}
	origin := Origin{Kind: FromEffect, Service: effects[n-1].Service}
	if r.Lane == "" {
		s.finishEffects(r.Number)
	} else {
		s.lanes.drop(r.Lane, n)
		j.result.noteLane(r.Lane)
	}
	if link := s.lanes.links[r.Lane]; link != nil {
		moved := *link
		if moved.Left = r.Position; r.Outcome == wire.Delivered {
			moved.Delivered = r.Position
		}
		s.lanes.setLink(moved)
	}
	if r.Outcome == wire.Reported {
		j.run(origin, r.Report)
	}
}

// oldestEffect returns when that was emitted, or 0 if none waits.
func (s *state) oldestEffect() (emitted int64) {
	if len(s.effects) > 0 {
		emitted = s.effects[0].Emitted
	}
	if len(s.lanes.byAge) > 0 {
		laned := s.lanes.byAge[0].effects[0].Emitted
		emitted = min(cmp.Or(emitted, laned), laned)
	}
	return emitted
}
