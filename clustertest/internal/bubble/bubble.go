// Package bubble runs a function on the simulated clock of testing/synctest, and turns
// the ways in which that can hang into errors.
package bubble

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	// windDown is how long goroutines get to end after the function has returned.
	windDown = 10 * time.Minute
	// shownStacks bounds those in an error.
	shownStacks = 6
)

// standstill is how much real time may pass while a bubble's clock does not move by a second.
var standstill = 30 * time.Second

// Run calls f in a bubble of its own. It is an error if goroutines outlive f, or if the
// clock stops. In that last case ended is false, and the goroutines are left as they are.
func Run(t *testing.T, f func() error) (ended bool, _ error) {
	var (
		seconds atomic.Int64
		name    atomic.Pointer[string]
		result  = make(chan error, 1)
	)
	go func() {
		var err error
		defer func() {
			// This is how synctest tells of goroutines that are blocked for good.
			if p := recover(); p != nil && err == nil {
				err = leak(p, *name.Load())
			}
			result <- err
		}()
		synctest.Test(t, func(*testing.T) {
			name.Store(currentBubble())
			defer count(&seconds)()
			err = f()
			time.Sleep(windDown)
		})
	}()

	const looks = 10 // a pause of the whole process takes only one
	ticker := time.NewTicker(standstill / looks)
	defer ticker.Stop()
	for last, still := int64(-1), 0; still < looks; still++ {
		select {
		case err := <-result:
			return true, err
		case <-ticker.C:
		}
		if now := seconds.Load(); now != last {
			last, still = now, 0
		}
	}
	busy := stacks(*name.Load(), func(head, _ string) bool { return !strings.Contains(head, "(durable)") })
	return false, fmt.Errorf("the simulated clock has stood still for %v. It waits for these goroutines, which compute, "+
		"wait for a mutex whose holder sleeps, or wait for something outside the simulation:\n%s", standstill, strings.Join(busy, "\n\n"))
}

// count shows the world outside that the bubble's clock moves.
func count(seconds *atomic.Int64) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for tick := time.Tick(time.Second); ; seconds.Add(1) {
			select {
			case <-tick:
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}

// leak passes over the two goroutines that a transfer of the leadership can leave behind in
// raft (hashicorp/raft#696), which nothing outside it can end.
func leak(panicked any, bubble string) error {
	left := stacks(bubble, func(_, body string) bool {
		return !strings.Contains(body, "created by github.com/hashicorp/raft.(*Raft).leaderLoop")
	})
	if len(left) == 0 {
		return nil
	}
	return fmt.Errorf("%v:\n%s", panicked, strings.Join(left, "\n\n"))
}

// currentBubble returns the words by which the head of a stack names the caller's bubble.
func currentBubble() *string {
	buffer := make([]byte, 128)
	head, _, _ := bytes.Cut(buffer[:runtime.Stack(buffer, false)], []byte("\n"))
	name := string(head[max(bytes.Index(head, []byte("synctest bubble")), 0):])
	return &name
}

// stacks returns some of those in a bubble.
func stacks(bubble string, wanted func(head, body string) bool) (found []string) {
	var all strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&all, 2) // a builder takes all
	for stack := range strings.SplitSeq(all.String(), "\n\n") {
		if head, body, _ := strings.Cut(stack, "\n"); strings.HasSuffix(head, bubble) && wanted(head, body) && len(found) < shownStacks {
			found = append(found, stack)
		}
	}
	return found
}
