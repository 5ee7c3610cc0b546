// Package waitfor has the bounded waits of our tests.
package waitfor

import (
	"testing"
	"time"
)

// Patience bounds every wait. Only a test that fails comes near it.
const Patience = time.Minute

// Value waits for a value from c, or for c to be closed.
func Value[T any](t testing.TB, what string, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

// True polls for a condition that has no signal of its own.
func True(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for poll, deadline := time.Tick(2*time.Millisecond), time.Now().Add(Patience); !holds(); <-poll {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
