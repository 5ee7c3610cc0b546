package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// maxRetryAfter bounds the pause that a handler can ask for.
const maxRetryAfter = 24 * time.Hour

var errNoHandler = errors.New("this node has no handler for effects; set Effects in its config")

// Attempt is one call of the handler.
type Attempt struct {
	wire.EffectItem // with a Body of its own
	Count           int

	report atomic.Pointer[[]byte]
}

// NewAttempt returns the count-th attempt at an effect.
func NewAttempt(effect *wire.EffectItem, count int) *Attempt {
	a := &Attempt{EffectItem: *effect, Count: count}
	a.Body = bytes.Clone(a.Body)
	return a
}

// Report keeps a copy of cmd, in place of any before.
func (a *Attempt) Report(cmd []byte) {
	cmd = bytes.Clone(cmd)
	a.report.Store(&cmd)
}

// Record returns what the log is to say if the attempt has succeeded. limit bounds a report.
func (a *Attempt) Record(limit int) (*wire.Handled, error) {
	record := &wire.Handled{Lane: a.Lane, Position: a.Position}
	if report := a.report.Load(); report != nil {
		record.Outcome, record.Report = wire.Reported, *report
	}
	if len(record.Report) > limit {
		return nil, wire.TooLarge("a report", len(record.Report), limit)
	}
	return record, nil
}

// call gives an attempt to the handler.
func (c *Courier) call(ctx context.Context, a *Attempt) (err error) {
	if c.cfg.Handle == nil {
		return errNoHandler
	}
	timeout := c.cfg.Timeout
	if a.Lane == "" {
		timeout = c.cfg.PlainTimeout
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return guarded(func() error { return c.cfg.Handle(ctx, a) })
}

// guarded turns a panic of the user's code into an error. The next leader would only meet the same one.
func guarded(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %q", fmt.Sprint(p))
		}
	}()
	return f()
}

// RetryAfter returns an error that sets the pause before the next attempt.
func RetryAfter(pause time.Duration, err error) error {
	return &retryError{min(max(pause, minPause), maxRetryAfter), err}
}

type retryError struct {
	pause time.Duration
	cause error // may be nil
}

func (e *retryError) Unwrap() error { return e.cause }

func (e *retryError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("to be tried again in %v", e.pause)
	}
	return fmt.Sprintf("%v; to be tried again in %v", e.cause, e.pause)
}

// pauseFor returns how long to wait after err, the last of so many failures.
func pauseFor(err error, failures int) time.Duration {
	var asked *retryError
	_ = guarded(func() error { // an Unwrap of the user's may panic, as on a nil pointer
		errors.As(err, &asked)
		return nil
	})
	if asked != nil {
		return asked.pause
	}
	return pauseAfter(failures)
}
