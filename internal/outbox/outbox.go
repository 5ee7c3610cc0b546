// Package outbox hands the effects that a service has emitted to the user's handler. It runs
// on the leader. The effects themselves wait in the replicated state, until the log says
// that they are finished.
package outbox

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// A failed effect is tried again after a pause that doubles between these.
const (
	minPause = 20 * time.Millisecond
	maxPause = 10 * time.Second
)

// Source is the replicated state, in which effects wait.
type Source interface {
	Progress() replica.Progress
	// Effects returns up to n waiting effects with numbers above after.
	Effects(after uint64, n int) []*wire.EffectItem
}

// Outbox handles effects during one leadership, one at a time and in order. Call Run, and
// Notice after each entry. It is safe for concurrent use.
type Outbox struct {
	source  Source
	handler *Handler
	log     *slog.Logger
	wake    queue.Bell
	current current
}

// New returns an outbox. Run it.
func New(source Source, handler *Handler, log *slog.Logger) *Outbox {
	return &Outbox{source: source, handler: handler, log: log, wake: queue.NewBell()}
}

// Run handles effects until ctx ends, and calls finished with the number of each that is done
// with. That must lead to an entry. Run must start only when the source has caught up with the log,
// or it would run effects again that the log says are done.
func (o *Outbox) Run(ctx context.Context, finished func(through uint64)) {
	for done := uint64(0); ; {
		if p := o.source.Progress(); p.Effects > 0 && p.EffectFloor+uint64(p.Effects) > done {
			for _, effect := range o.source.Effects(done, 256) {
				if !o.handle(ctx, effect) {
					return
				}
				done = effect.Number
				finished(done) // and that entry will wake us, if there are more
			}
		}
		select {
		case <-o.wake:
		case <-ctx.Done():
			return
		}
	}
}

// Notice tells the outbox that an entry has applied. That may have added effects, or
// skipped the one that is being handled.
func (o *Outbox) Notice() {
	if p := o.source.Progress(); p.Effects > 0 || p.EffectFloor > 0 {
		o.current.cancelThrough(p.EffectFloor)
		o.wake.Ring()
	}
}

// handle tries until the effect succeeds or an operator skips it. It returns false
// if the leadership ends first.
func (o *Outbox) handle(leading context.Context, effect *wire.EffectItem) bool {
	ctx, cancel := context.WithCancel(leading)
	defer cancel()
	o.current.set(effect, cancel)
	defer o.current.set(nil, nil)
	o.current.cancelThrough(o.source.Progress().EffectFloor)

	select {
	case o.handler.busy <- struct{}{}: // the call of an earlier leadership has returned
		defer func() { <-o.handler.busy }()
	case <-ctx.Done():
	}
	for pause := minPause; ctx.Err() == nil; pause = min(2*pause, maxPause) {
		o.current.noteAttempt()
		err := o.handler.call(ctx, *effect)
		if err == nil {
			return true
		}
		if ctx.Err() != nil {
			break
		}
		o.current.noteFailure(err)
		o.log.Warn("an effect failed, and will be tried again", "effect", effect.ID(), "error", err)
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
	}
	return leading.Err() == nil
}

// Turn describes the effect whose turn it is, and is nil if none waits. It waits neither
// for the service nor for the handler.
func (o *Outbox) Turn() *Turn {
	turn := o.current.describe()
	if turn != nil {
		turn.NoHandler = o.handler.handle == nil
	}
	return turn
}
