package wire

import (
	"errors"
	"fmt"
)

// The causes of errors. The root package documents them.
var (
	ErrSessionExpired  = errors.New("session expired")
	ErrRestored        = errors.New("the cluster was restored to an earlier state")
	ErrTooManySessions = errors.New("the cluster's table of sessions, or of names, is full; try later, or delete unused names")
	ErrTooLarge        = errors.New("too large")
	ErrKeyReused       = errors.New("the key was used before, with another command")
	ErrTooManyKeys     = errors.New("the cluster's key table is full; try later, or raise its limits")
	ErrUnstorable      = errors.New("the response cannot be stored")
	ErrNotEnabled      = errors.New("keys and sessions are not enabled; call Node.Enable on the leader once every member is wrapped")
	ErrFenced          = errors.New("another client has taken this session's name")
	ErrNoName          = errors.New("the session has no name; set ClientConfig.Name")
	ErrRejected        = errors.New("rejected by the leader")
	ErrDeadlinePassed  = errors.New("the command's deadline had passed when its turn came")
	ErrNoQuerier       = errors.New("the service answers no queries")
	ErrFellBehind      = errors.New("the subscriber fell too far behind, and later events were not kept")
	ErrDenied          = errors.New("the certificate is not authorized for this session")
	ErrLaneFull        = errors.New("the lane is full")
	ErrCursorMoved     = errors.New("the link's cursor is not the one that its command expects")
	ErrUnknownCommand  = errors.New("unknown command")
	ErrClosed          = errors.New("closed")
)

// TooLarge describes something over its limit.
func TooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: %s of %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}

// Err returns the cause for a session's end.
func (r Reason) Err() error {
	switch r {
	case Closed:
		return ErrClosed
	case Restored:
		// To most callers this is one more way to lose a session.
		return fmt.Errorf("%w: %w", ErrSessionExpired, ErrRestored)
	case TooManySessions:
		return ErrTooManySessions
	case Denied:
		return ErrDenied
	case Evicted:
		return fmt.Errorf("%w: an operator ended it", ErrSessionExpired)
	case Fenced:
		return ErrFenced
	case NotEnabled:
		return ErrNotEnabled
	default:
		return ErrSessionExpired
	}
}
