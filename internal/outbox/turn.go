package outbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// Turn is how the oldest waiting effect has fared under this leader.
type Turn struct {
	ID        string        `json:"id"`
	Emitted   time.Time     `json:"emitted"`
	Lasted    time.Duration `json:"lasted_ns"` // since its turn came
	NoHandler bool          `json:"no_handler,omitempty"`
	Attempts  int           `json:"attempts"` // one more than Failures while the handler runs
	Failures  int           `json:"failures"`
	LastError string        `json:"last_error,omitempty"`
}

// current is the effect that is being handled. It is safe for concurrent use.
type current struct {
	mu     sync.Mutex
	effect *wire.EffectItem   // or nil
	cancel context.CancelFunc // of its context
	began  time.Time
	turn   Turn // its counts and its last error
}

func (c *current) set(effect *wire.EffectItem, cancel context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.effect, c.cancel = effect, cancel
	c.turn, c.began = Turn{}, time.Now()
}

func (c *current) noteAttempt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn.Attempts++
}

func (c *current) noteFailure(err error) {
	text := wire.Clip(fmt.Sprint(err)) // which survives a panic in the user's Error method
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn.Failures++
	c.turn.LastError = text
}

// cancelThrough stops the handling of an effect that has left the state.
func (c *current) cancelThrough(floor uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.effect != nil && c.effect.Number <= floor {
		c.cancel()
	}
}

func (c *current) describe() *Turn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.effect == nil {
		return nil
	}
	turn := c.turn
	turn.ID, turn.Emitted, turn.Lasted = c.effect.ID(), time.Unix(0, c.effect.Emitted).UTC(), time.Since(c.began)
	return &turn
}
