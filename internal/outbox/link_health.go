package outbox

import (
	"errors"
	"sync"

	"github.com/raftonce/raftonce/internal/wire"
)

// LinkState is what a link is doing.
type LinkState string

// The root package documents these.
const (
	Connecting   LinkState = "connecting"
	Up           LinkState = "up"
	Failing      LinkState = "failing"
	Stopped      LinkState = "stopped"
	Unconfigured LinkState = "unconfigured"
)

// LinkStatus is how a link has fared under this leader.
type LinkStatus struct {
	Lane    string    `json:"lane"`
	State   LinkState `json:"state"`
	Waiting int       `json:"waiting"`
	Problem string    `json:"problem,omitempty"`
	// Failures are those in a row. ServiceErrors counts the messages that have applied with an error.
	Failures         int    `json:"failures,omitempty"`
	ServiceErrors    int    `json:"service_errors,omitempty"`
	LastServiceError string `json:"last_service_error,omitempty"`
}

// linkHealth is safe for concurrent use.
type linkHealth struct {
	mu     sync.Mutex
	status LinkStatus
	cause  error // of the last failure
}

func (h *linkHealth) noteUp() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status.State, h.status.Problem, h.status.Failures = Up, "", 0
}

func (h *linkHealth) noteFailure(err error) (inARow int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.status.State, h.status.Problem = Failing, wire.Clip(err.Error()); errors.As(err, new(stopError)) {
		h.status.State = Stopped
	}
	h.status.Failures++
	h.cause = err
	return h.status.Failures
}

func (h *linkHealth) noteServiceError(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status.ServiceErrors++
	h.status.LastServiceError = clip(err.Error())
}

// noteReset keeps an operator from resetting a link twice, for one cause.
func (h *linkHealth) noteReset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status.State, h.status.Problem, h.status.Failures = Connecting, "", 0
}

func (h *linkHealth) failedWith(target error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Is(h.cause, target)
}

func (h *linkHealth) read() LinkStatus {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.status
}
