package replica

import (
	"bytes"
	"slices"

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
		Number:  s.EffectFloor + uint64(len(s.effects)) + 1,
		Emitted: s.Now,
		Service: c.running().Service(),
		Body:    bytes.Clone(msg),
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

func (s *state) effectsAfter(number uint64, n int) []*wire.EffectItem {
	rest := s.effects[min(max(number, s.EffectFloor)-s.EffectFloor, uint64(len(s.effects))):]
	return slices.Clone(rest[:min(n, len(rest))])
}
