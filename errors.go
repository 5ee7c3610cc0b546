package raftonce

import (
	"errors"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

// An error from submitting a command matches exactly one of these two, or is a
// [*ServiceError].
var (
	// ErrNotApplied means that no copy of this call has applied, and none can.
	// It is safe to submit the command again.
	ErrNotApplied = ack.ErrNotApplied
	// ErrUnknownOutcome means that the command may have applied, or may yet.
	// Submitting it again could run it twice.
	ErrUnknownOutcome = ack.ErrUnknownOutcome
)

// ServiceError means that the command applied, and the service returned an
// error. It is used as a pointer, and has two fields:
//
//	Code    int    // 0 unless the service returned a *ServiceError itself, or wrapped one
//	Message string // the text of the service's error
//
// By errors.Is it matches a *ServiceError with the same Code, or if that is 0, with the same Message. It
// matches [ErrUnknownCommand] if the service returned that.
type ServiceError = ack.ServiceError

// An error also matches its cause, by errors.Is: a context's error, or one of these.
var (
	// ErrSessionExpired means that the cluster did not hear from the client
	// within its TTL, or has lost the session in some other way.
	ErrSessionExpired = wire.ErrSessionExpired
	// ErrRestored means that the cluster went back to an earlier state, which
	// may have undone commands that were acked. For a Client it comes with ErrSessionExpired.
	ErrRestored = wire.ErrRestored
	// ErrTooManySessions means that the cluster is at [Limits].MaxSessions.
	ErrTooManySessions = wire.ErrTooManySessions
	// ErrFenced means that another client has taken over the session's name.
	ErrFenced = wire.ErrFenced
	// ErrDenied means that [Security].Authorize refused the client its session.
	ErrDenied = wire.ErrDenied
	// ErrNoName means that the call needs [ClientConfig].Name.
	ErrNoName = wire.ErrNoName
	// ErrRejected means that [Config].Check refused the command.
	ErrRejected = wire.ErrRejected
	// ErrDeadlinePassed means that the time given to [WithDeadline] had passed.
	ErrDeadlinePassed = wire.ErrDeadlinePassed
	// ErrNoQuerier means that the service is not a [Querier].
	ErrNoQuerier = wire.ErrNoQuerier
	// ErrFellBehind ends a [Subscription] whose events passed [Limits].MaxEventBytes.
	ErrFellBehind = wire.ErrFellBehind
	// ErrKeyReused means that the key has run with another command.
	ErrKeyReused = wire.ErrKeyReused
	// ErrEmptyKey means that [WithKey] was given "".
	ErrEmptyKey = errors.New("the key is empty")
	// ErrTooManyKeys means that the key table is full. Keys in it still work.
	ErrTooManyKeys = wire.ErrTooManyKeys
	// ErrUnstorable means that a wrapped FSM applied the command, and returned
	// a response that its codec cannot store. It comes as a [*ServiceError].
	ErrUnstorable = wire.ErrUnstorable
	// ErrNotEnabled means that [Node.Enable] has not been called yet.
	ErrNotEnabled = wire.ErrNotEnabled
	// ErrTooLarge means that something was over its size limit.
	ErrTooLarge = wire.ErrTooLarge
	// ErrLaneFull is what Context.EffectOn returns when its lane is at [Limits].MaxLaneBytes, or
	// all lanes together have no room for it.
	ErrLaneFull = wire.ErrLaneFull
	// ErrClosed means that the client or the node was closed.
	ErrClosed = wire.ErrClosed
)

// PendingError is the [ErrUnknownOutcome] of a caller whose context ended first.
// The client is still sending the command: waiting again is the safe retry.
type PendingError struct {
	Pending *Pending

	err error
}

func (e *PendingError) Error() string { return e.err.Error() }

// Unwrap makes the error match [ErrUnknownOutcome] and the context's error.
func (e *PendingError) Unwrap() error { return e.err }
