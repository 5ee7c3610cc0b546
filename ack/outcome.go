package ack

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

var (
	// ErrNotApplied means that no copy of the call has applied, and none can.
	ErrNotApplied = errors.New("raftonce: not applied")
	// ErrUnknownOutcome means that the command may have applied, or may yet.
	ErrUnknownOutcome = errors.New("raftonce: outcome unknown")
)

// NotApplied returns an error that matches [ErrNotApplied] and cause.
func NotApplied(cause error) error { return fmt.Errorf("%w: %w", ErrNotApplied, cause) }

// Unknown returns an error that matches [ErrUnknownOutcome] and cause.
func Unknown(cause error) error { return fmt.Errorf("%w: %w", ErrUnknownOutcome, cause) }

// Classify says what an error of raft's Apply means for that one call. The result matches
// err, and either [ErrNotApplied] or [ErrUnknownOutcome]. It is nil if err is.
//
// Only three errors prove that the entry is not in the log. After any other, such as
// raft.ErrLeadershipLost or a store's, it may yet commit.
//
// Classify judges one attempt. If the command was sent before, an earlier copy may have applied
// whatever this one's error says. [Queue.Abandon] gives the outcome of all attempts together.
func Classify(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrNotApplied), errors.Is(err, ErrUnknownOutcome):
		return err
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrEnqueueTimeout), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return NotApplied(err)
	}
	return Unknown(err)
}

// ServiceError means that the command applied, and the service returned an
// error. It is the command's stored reply: a retry gets the same one.
type ServiceError struct {
	Code    int // 0 unless the service returned a *ServiceError itself, or wrapped one
	Message string

	cause error
}

// Applied returns the ServiceError of a command that has applied, but whose reply could
// not be kept, as for its size. The error has that message, and matches cause.
func Applied(cause error, message string) *ServiceError {
	return &ServiceError{Message: message, cause: cause}
}

// Error returns the Message.
func (e *ServiceError) Error() string { return e.Message }

// Unwrap returns the cause that [Applied] was given, and nil for an error of the service's own.
func (e *ServiceError) Unwrap() error { return e.cause }
