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
// leaders have handled that effect. One that the service does not know leaves the effect to be handled
// again: a leader of the next release may have made it before the switch.
func (j *judge) handled(r *wire.Handled, v *Verdict) {
	s := j.state
	effects := s.waiting(r.Lane)
	n := countThrough(effects, r.Number)
	if v.NotFound = n == 0 || effects[n-1].Position != r.Position || effects[0].Number <= r.Floor; v.NotFound {
		return
	}
	if r.Outcome == wire.Reported {
		effect := effects[n-1]
		j.finish(r.Lane, n-1)
		if v.UnknownReport = !j.report(effect, r.Report); v.UnknownReport {
			return
		}
		n = 1
	}
	j.finish(r.Lane, n)
	if link := s.lanes.links[r.Lane]; link != nil {
		moved := *link
		if moved.Left = r.Position; r.Outcome == wire.Delivered {
			moved.Delivered = r.Position
		}
		s.lanes.setLink(moved)
	}
}

// finish takes the first n effects from a lane.
func (j *judge) finish(lane string, n int) {
	switch s := j.state; {
	case n == 0:
	case lane == "":
		s.finishEffects(s.EffectFloor + uint64(n))
	default:
		s.lanes.drop(lane, n)
		j.result.noteLane(lane)
	}
}

// report lends the effect's room to its report, which can so emit the next one on a lane that is full.
func (j *judge) report(effect *wire.EffectItem, body []byte) (known bool) {
	ls := &j.state.lanes
	if l := ls.byName[effect.Lane]; l != nil {
		ls.count(l, effect, -1)
		defer ls.count(l, effect, 1)
	}
	return !j.run(Origin{Kind: FromEffect, Service: effect.Service}, body).untouched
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
