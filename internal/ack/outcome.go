// Package ack answers one question: what became of my command? It has the
// three ways in which a command can fail, and the client's list of commands
// that have no ack yet.
//
// It is pure: no goroutine, lock, clock or I/O.
package ack

import (
	"errors"
	"fmt"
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

// ServiceError means that the command applied, and the service returned an
// error. It is the command's stored reply: a retry gets the same one.
type ServiceError struct {
	Code    int // 0 unless the service returned a *ServiceError itself, or wrapped one
	Message string

	cause error
}

// Applied returns the ServiceError of a command that applied, but whose result
// the library could not take. It matches cause.
func Applied(cause error, message string) *ServiceError {
	return &ServiceError{Message: message, cause: cause}
}

// Error returns the Message.
func (e *ServiceError) Error() string { return e.Message }

// Unwrap returns the library's cause, and nil for an error of the service's own.
func (e *ServiceError) Unwrap() error { return e.cause }
