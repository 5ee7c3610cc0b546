// Package outcome turns what a service returned into a stored reply, and a
// stored reply into what its caller sees. It holds the causes of errors.
package outcome

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/raftonce/raftonce/internal/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

// The root package documents these.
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
	ErrClosed          = errors.New("closed")
)

// TooLarge describes something over its limit.
func TooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: %s of %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}

// Ended returns the cause for a session's end.
func Ended(reason wire.Reason) error {
	switch reason {
	case wire.Closed:
		return ErrClosed
	case wire.Restored:
		// To most callers this is one more way to lose a session.
		return fmt.Errorf("%w: %w", ErrSessionExpired, ErrRestored)
	case wire.TooManySessions:
		return ErrTooManySessions
	case wire.Denied:
		return ErrDenied
	case wire.Evicted:
		return fmt.Errorf("%w: an operator ended it", ErrSessionExpired)
	case wire.Fenced:
		return ErrFenced
	case wire.NotEnabled:
		return ErrNotEnabled
	default:
		return ErrSessionExpired
	}
}

// Real returns nil for a nil pointer that has become an error. Asking that for its
// text would panic, on every replica and at every replay.
func Real(err error) error {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	return err
}

// Reply returns what to store of a service's result.
func Reply(body []byte, err error, limit int) wire.Reply {
	reply := wire.Reply{Body: body}
	if err = Real(err); err != nil {
		reply = wire.Reply{Status: wire.Failed, Body: []byte(err.Error())}
		if own := new(ack.ServiceError); errors.As(err, &own) && own != nil {
			reply.Code = int64(own.Code)
		}
	}
	if len(reply.Body) > limit {
		return Because(wire.FailedTooLarge, TooLarge("a reply", len(reply.Body), limit))
	}
	return reply
}

// Because returns a reply that the library makes, with err's text.
func Because(status wire.Status, err error) wire.Reply {
	return wire.Reply{Status: status, Body: []byte(wire.Clip(err.Error()))}
}

// Of returns what the caller sees of a reply.
func Of(reply wire.Reply) ([]byte, error) {
	if reply.Status == wire.OK || reply.Status == wire.Nothing || reply.Status == wire.Coded {
		return reply.Body, nil
	}
	text := string(reply.Body)
	switch reply.Status {
	case wire.Failed:
		return nil, &ack.ServiceError{Code: int(reply.Code), Message: text}
	case wire.FailedTooLarge:
		return nil, ack.Applied(ErrTooLarge, text)
	case wire.FailedUnstorable:
		return nil, ack.Applied(ErrUnstorable, text)
	default:
		return nil, ack.NotApplied(&refusal{refusals[reply.Status], text})
	}
}

var refusals = map[wire.Status]error{
	wire.RefusedTooLarge: ErrTooLarge,
	wire.Rejected:        ErrRejected,
	wire.DeadlinePassed:  ErrDeadlinePassed,
	wire.NoName:          ErrNoName,
	wire.NoQuerier:       ErrNoQuerier,
	wire.KeyReused:       ErrKeyReused,
	wire.KeysFull:        ErrTooManyKeys,
	wire.Overtaken:       ErrRestored,
}

// refusal is an error that has crossed the log as text.
type refusal struct {
	cause error
	text  string
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.cause }
