package child

import (
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

const markEnv = "RAFTONCE_EXAMPLE_CHILD"

// ErrOrphaned means that the parent has died without killing its child, which
// must then clean up in its place.
var ErrOrphaned = errors.New("the parent process has died")

// Is reports whether this process was started by [Start].
func Is() bool { return os.Getenv(markEnv) != "" }

// IgnoreSignals leaves Ctrl-C to the parent, and keeps a write to a dead parent
// from ending the clean-up.
func IgnoreSignals() {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
}

// Serve answers the parent's orders, one at a time, for the rest of the process's
// life. The channel yields an error of obey, or [ErrOrphaned].
func Serve[O, A any](obey func(O) (A, error)) <-chan error {
	// Reading and obeying are apart, so that a stuck order cannot hide the parent's death.
	orders, ended := make(chan O, 1), make(chan error, 2)
	go func() {
		for in := json.NewDecoder(os.Stdin); ; {
			var order O
			if in.Decode(&order) != nil {
				ended <- ErrOrphaned
				return
			}
			orders <- order
		}
	}()
	go func() {
		out := json.NewEncoder(os.Stdout)
		for order := range orders {
			answer, err := obey(order)
			if err != nil {
				ended <- err
				return
			}
			_ = out.Encode(answer) // fails only without a parent, which the reader notices
		}
	}()
	return ended
}
