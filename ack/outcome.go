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

// NotApplied returns an error that matches [ErrNotApplied] and cause, but never [ErrUnknownOutcome].
func NotApplied(cause error) error { return newOutcome(ErrNotApplied, cause) }

// Unknown returns an error that matches [ErrUnknownOutcome] and cause, but never [ErrNotApplied].
func Unknown(cause error) error { return newOutcome(ErrUnknownOutcome, cause) }

// outcomeError has no Unwrap, through which a cause's own outcome would show. The cause is
// often the error of the last attempt, and that says nothing of the earlier ones.
type outcomeError struct{ outcome, cause error }

func newOutcome(outcome, cause error) error {
	if inner, ok := cause.(*outcomeError); ok { //nolint:errorlint // One that is wrapped has text around it to keep.
		cause = inner.cause
	}
	return &outcomeError{outcome, cause}
}

func (e *outcomeError) Error() string      { return fmt.Sprintf("%v: %v", e.outcome, e.cause) }
func (e *outcomeError) As(target any) bool { return errors.As(e.cause, target) }

func (e *outcomeError) Is(target error) bool {
	if target == ErrNotApplied || target == ErrUnknownOutcome {
		return target == e.outcome
	}
	return errors.Is(e.cause, target)
}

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

	cause    error
	received bool
}

// Applied returns the ServiceError that a caller gets for a command that has applied. The error has that
// message, and matches cause, which may be nil, or say more: as that the reply was too large to keep.
func Applied(cause error, message string) *ServiceError {
	return &ServiceError{Message: message, cause: cause, received: true}
}

// Error returns the Message.
func (e *ServiceError) Error() string { return e.Message }

// Unwrap returns the cause that [Applied] was given, and nil for an error of the service's own.
func (e *ServiceError) Unwrap() error { return e.cause }

// Is makes an error from [Applied] match the service's own value: by Code, or if both have none, by Message.
// Two values of the service's own stay apart.
func (e *ServiceError) Is(target error) bool {
	own, ok := target.(*ServiceError)
	return e.received && ok && own != nil && own.Code == e.Code && (e.Code != 0 || own.Message == e.Message)
}
