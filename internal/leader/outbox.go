package leader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/bell"
	"github.com/raftonce/raftonce/internal/wire"
)

// A failed effect is tried again after a pause that doubles between these.
const (
	minEffectPause = 20 * time.Millisecond
	maxEffectPause = 10 * time.Second
)

var errNoHandler = errors.New("this node has no handler for effects; set Effects in its config")

// handlerOf is the key under which a handler's context has its term.
type handlerOf struct{ server *Server }

// outbox hands effects to the user's handler, one at a time and in order.
type outbox struct {
	wake bell.Bell

	mu      sync.Mutex
	current *wire.EffectItem   // the effect being handled, or nil
	cancel  context.CancelFunc // of its context
	began   time.Time          // when its turn came
	turn    EffectTurn         // its counts and its last error
}

// EffectTurn is how the oldest waiting effect has fared under this leader.
type EffectTurn struct {
	ID        string        `json:"id"`
	Emitted   time.Time     `json:"emitted"`
	Lasted    time.Duration `json:"lasted_ns"` // since its turn came
	NoHandler bool          `json:"no_handler,omitempty"`
	Attempts  int           `json:"attempts"` // one more than Failures while the handler runs
	Failures  int           `json:"failures"`
	LastError string        `json:"last_error,omitempty"`
}

// runOutbox must start only when the machine has caught up with the log, or it
// would run effects again that the log says are done.
func (t *term) runOutbox() {
	ctx, cancel := context.WithCancel(context.WithValue(t.ctx, handlerOf{t.Server}, t))
	defer cancel()
	defer context.AfterFunc(t.closing, cancel)()

	for done := uint64(0); ; {
		if p := t.Machine.Progress(); p.Effects > 0 && p.EffectFloor+uint64(p.Effects) > done {
			for _, effect := range t.Machine.Effects(done, 256) {
				if !t.handleEffect(ctx, effect) {
					return
				}
				done = effect.Number
				t.mu.Lock()
				t.finished = done
				t.mu.Unlock()
				t.wake.Ring() // and that entry will wake us, if there are more
			}
		}
		select {
		case <-t.outbox.wake:
		case <-ctx.Done():
			return
		}
	}
}

// handleEffect tries until the effect succeeds or an operator skips it. It
// returns false if the term ends first.
func (t *term) handleEffect(term context.Context, effect *wire.EffectItem) bool {
	ctx, cancel := context.WithCancel(term)
	defer cancel()
	t.outbox.turnTo(effect, cancel)
	defer t.outbox.turnTo(nil, nil)
	t.outbox.cancelThrough(t.Machine.Progress().EffectFloor)
	select {
	case t.handling <- struct{}{}: // the handler of an earlier term has returned
		defer func() { <-t.handling }()
	case <-ctx.Done():
	}

	for pause := minEffectPause; ctx.Err() == nil; pause = min(2*pause, maxEffectPause) {
		t.outbox.noteAttempt()
		err := t.callHandler(ctx, *effect)
		if err == nil {
			return true
		}
		if ctx.Err() != nil {
			break
		}
		t.outbox.noteFailure(err)
		t.Log.Warn("an effect failed, and will be tried again", "effect", effect.ID(), "error", err)
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
	}
	return term.Err() == nil
}

func (s *Server) callHandler(ctx context.Context, effect wire.EffectItem) (err error) {
	if s.Effects == nil {
		return errNoHandler
	}
	defer recoverInto(&err) // the next leader would only meet the same panic
	effect.Body = bytes.Clone(effect.Body)
	return s.Effects(ctx, effect)
}

func recoverInto(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %q", fmt.Sprint(p))
	}
}

func (o *outbox) turnTo(effect *wire.EffectItem, cancel context.CancelFunc) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current, o.cancel = effect, cancel
	o.turn, o.began = EffectTurn{}, time.Now()
}

func (o *outbox) noteAttempt() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.turn.Attempts++
}

func (o *outbox) noteFailure(err error) {
	text := wire.Clip(fmt.Sprint(err)) // which survives a panic in the user's Error method
	o.mu.Lock()
	defer o.mu.Unlock()
	o.turn.Failures++
	o.turn.LastError = text
}

// EffectTurn describes the effect whose turn it is. It is nil if none waits, or if this
// node does not lead. It waits neither for the service nor for the handler.
func (s *Server) EffectTurn() *EffectTurn {
	t, _ := s.current()
	if t == nil {
		return nil
	}
	o := &t.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current == nil {
		return nil
	}
	turn := o.turn
	turn.ID, turn.Emitted = o.current.ID(), time.Unix(0, o.current.Emitted).UTC()
	turn.Lasted, turn.NoHandler = time.Since(o.began), s.Effects == nil
	return &turn
}

// cancelThrough stops the handling of an effect that has left the state.
func (o *outbox) cancelThrough(floor uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current != nil && o.current.Number <= floor {
		o.cancel()
	}
}
