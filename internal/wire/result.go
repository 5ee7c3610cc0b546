package wire

import (
	"errors"
	"reflect"

	"github.com/raftonce/raftonce/ack"
)

// RealError returns nil for a nil pointer that has become an error. Asking that for its
// text would panic, on every replica and at every replay.
func RealError(err error) error {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	return err
}

// ReplyOf returns what to store of a service's result.
func ReplyOf(body []byte, err error, limit int) Reply {
	reply := Reply{Body: body}
	if err = RealError(err); err != nil {
		reply = Reply{Status: Failed, Body: []byte(err.Error())}
		if own := new(ack.ServiceError); errors.As(err, &own) && own != nil {
			reply.Code = int64(own.Code)
		}
	}
	if len(reply.Body) > limit {
		return ReplyBecause(FailedTooLarge, TooLarge("a reply", len(reply.Body), limit))
	}
	return reply
}

// ReplyBecause returns a reply that the library makes, with err's text.
func ReplyBecause(status Status, err error) Reply {
	return Reply{Status: status, Body: []byte(Clip(err.Error()))}
}

// Result returns what the caller sees of a reply.
func (r Reply) Result() ([]byte, error) {
	if r.Status == OK || r.Status == Nothing || r.Status == Coded {
		return r.Body, nil
	}
	text := string(r.Body)
	switch r.Status {
	case Failed:
		if r.Code == 0 && SaysUnknown(text) {
			return nil, ack.Applied(ErrUnknownCommand, text)
		}
		own := ack.Applied(nil, text)
		own.Code = int(r.Code)
		return nil, own
	case FailedTooLarge:
		return nil, ack.Applied(ErrTooLarge, text)
	case FailedUnstorable:
		return nil, ack.Applied(ErrUnstorable, text)
	default:
		return nil, ack.NotApplied(&refusal{refusals[r.Status], text})
	}
}

var refusals = map[Status]error{
	RefusedTooLarge: ErrTooLarge,
	Rejected:        ErrRejected,
	DeadlinePassed:  ErrDeadlinePassed,
	NoName:          ErrNoName,
	NoQuerier:       ErrNoQuerier,
	KeyReused:       ErrKeyReused,
	KeysFull:        ErrTooManyKeys,
	CursorMoved:     ErrCursorMoved,
	Overtaken:       ErrRestored,
}

// refusal is an error that has crossed the log as text.
type refusal struct {
	cause error
	text  string
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.cause }
