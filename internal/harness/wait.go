package harness

import "time"

// Test is the part of testing.TB that the waits use.
type Test interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Patience bounds every wait. Only a test that fails comes near it.
const Patience = time.Minute

// Receive waits for a value from c, or for c to be closed.
func Receive[T any](t Test, what string, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

// WaitFor polls for a condition that has no signal of its own.
func WaitFor(t Test, what string, holds func() bool) {
	t.Helper()
	for poll, deadline := time.Tick(2*time.Millisecond), time.Now().Add(Patience); !holds(); <-poll {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
