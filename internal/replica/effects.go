package replica

import (
	"bytes"
	"slices"

	"github.com/raftonce/raftonce/internal/fifo"
	"github.com/raftonce/raftonce/internal/wire"
)

// Effect queues msg for the leader's handler.
func (c *Call) Effect(msg []byte) {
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
		s.effectCost -= itemCost + len(fifo.Pop(&s.effects).Body)
	}
}

// clogged reports whether so many effects wait that offers and timers, which
// could add more without end, must wait too. New commands have stopped long before.
func (s *state) clogged() bool { return s.effectCost/4 > s.Settings.MaxBacklogBytes }

// Effects returns up to n waiting effects with numbers above after. They must
// not be modified.
func (m *Machine) Effects(after uint64, n int) (effects []*wire.EffectItem) {
	_ = m.Read(func() { // a machine that has stopped has none
		s := m.state
		rest := s.effects[min(max(after, s.EffectFloor)-s.EffectFloor, uint64(len(s.effects))):]
		effects = slices.Clone(rest[:min(n, len(rest))])
	})
	return effects
}
