package network

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Fate is what happens to a message. Package clustertest documents the fields.
type Fate struct {
	Delay  time.Duration
	Until  <-chan struct{}
	Drop   bool
	Copies int
	HangUp bool
}

// wait reports whether the message's time came before ctx ended.
func (f Fate) wait(ctx context.Context) bool {
	if f.Delay > 0 {
		select {
		case <-time.After(f.Delay):
		case <-ctx.Done():
		}
	}
	if f.Until != nil {
		select {
		case <-f.Until:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Rules decide the fate of messages of type M. They are safe for concurrent use.
type Rules[M any] struct {
	mu    sync.Mutex
	rules []*func(M) Fate // replaced, never modified
}

// Add puts rule after the others.
func (r *Rules[M]) Add(rule func(M) Fate) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rules = append(slices.Clip(r.rules), &rule)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.rules = slices.DeleteFunc(slices.Clone(r.rules), func(other *func(M) Fate) bool { return other == &rule })
	}
}

// judge returns the first fate that is not zero.
func (r *Rules[M]) judge(message M) Fate {
	r.mu.Lock()
	rules := r.rules
	r.mu.Unlock()
	for _, rule := range rules {
		if fate := (*rule)(message); fate != (Fate{}) {
			return fate
		}
	}
	return Fate{}
}
