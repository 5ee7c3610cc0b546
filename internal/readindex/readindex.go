// Package readindex lets the reads on one node share their questions to the leader.
package readindex

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// The pause after a failure doubles between these.
const (
	minPause = time.Millisecond
	maxPause = 100 * time.Millisecond
)

// FinalError marks a failure after which it is of no use to ask again.
type FinalError struct{ Err error }

func (f FinalError) Error() string { return f.Err.Error() }

// Ask returns an index that covers all that was acked before its call.
type Ask func(ctx context.Context) (index uint64, err error)

// Asker has one question under way at a time. It is safe for concurrent use.
type Asker struct {
	ask     Ask
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu     sync.Mutex
	next   *question // has not been asked yet, and so is the only one that a caller may share
	asking bool
}

type question struct {
	answered chan struct{}
	index    uint64
	err      error
}

// New returns an asker that has no goroutine while nobody reads.
func New(ask Ask) *Asker {
	a := &Asker{ask: ask}
	a.ctx, a.stop = context.WithCancelCause(context.Background())
	return a
}

// Index has the question asked until there is an answer, or until ctx ends.
func (a *Asker) Index(ctx context.Context) (uint64, error) {
	failure := errors.New("the leader has not answered")
	for ctx.Err() == nil {
		q := a.join()
		if q == nil {
			return 0, context.Cause(a.ctx)
		}
		select {
		case <-q.answered:
			if final := new(FinalError); errors.As(q.err, final) {
				return 0, final.Err
			} else if failure = q.err; failure == nil {
				return q.index, nil
			}
		case <-ctx.Done():
		}
	}
	return 0, fmt.Errorf("%s: %w", failure.Error(), context.Cause(ctx))
}

// join returns nil once the asker is closed.
func (a *Asker) join() *question {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() != nil {
		return nil
	}
	if a.next == nil {
		a.next = &question{answered: make(chan struct{})}
	}
	if !a.asking {
		a.asking = true
		a.running.Go(a.run)
	}
	return a.next
}

// take returns nil, and ends the asking, if nobody waits.
func (a *Asker) take() (q *question) {
	a.mu.Lock()
	defer a.mu.Unlock()
	q, a.next, a.asking = a.next, nil, a.next != nil
	return q
}

func (a *Asker) run() {
	pause := minPause
	for q := a.take(); q != nil; q = a.take() {
		if q.index, q.err = a.ask(a.ctx); q.err == nil || errors.As(q.err, new(FinalError)) {
			close(q.answered)
			pause = minPause
			continue
		}
		close(q.answered) // its callers join the next meanwhile
		select {
		case <-time.After(pause):
		case <-a.ctx.Done():
		}
		pause = min(2*pause, maxPause)
	}
}

// Close has every call fail with why.
func (a *Asker) Close(why error) {
	a.mu.Lock()
	a.stop(why)
	a.mu.Unlock()
	a.running.Wait()
}
