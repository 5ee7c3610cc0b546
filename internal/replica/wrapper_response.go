package replica

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

// Codec is documented in package fsm.
type Codec interface {
	Encode(response any) ([]byte, error)
	Decode(stored []byte) (any, error)
}

// storeResponse returns what to store of a wrapped FSM's response.
func (s *state) storeResponse(response any, codec Codec) wire.Reply {
	if response == nil {
		return wire.Reply{Status: wire.Nothing}
	}
	problem := errors.New("anything but nil, []byte and error needs fsm.WithCodec")
	if codec != nil {
		var body []byte
		if body, problem = codec.Encode(response); problem == nil {
			reply := s.replyOf(body, nil)
			if reply.Status == wire.OK {
				reply.Status = wire.Coded
			}
			return reply
		}
	}
	switch response := response.(type) {
	case []byte:
		return s.replyOf(response, nil)
	case error:
		if wire.RealError(response) == nil {
			return wire.Reply{Status: wire.Nothing}
		}
		return s.replyOf(nil, response)
	}
	return wire.ReplyBecause(wire.FailedUnstorable, fmt.Errorf("%w: it is of type %T: %w", wire.ErrUnstorable, response, problem))
}

func (w *wrapper) Response(d *Decision, keyed bool) (any, error) {
	reply, err := d.storedReply()
	if err != nil {
		return nil, err
	}
	body, err := reply.Result()
	if d.Index == 0 {
		return nil, err // it was refused
	}
	// As with raft.Apply, the FSM's own error is its response.
	if !d.Replayed {
		if reply.Status == wire.Failed || !keyed {
			err = nil
		}
		return d.Response, err
	}
	switch reply.Status {
	case wire.OK:
		return body, nil
	case wire.Failed:
		return err, nil
	case wire.Coded:
		return w.decode(body)
	default:
		return nil, err
	}
}

func (w *wrapper) decode(stored []byte) (response any, err error) {
	if err = errors.New("this node has no codec"); w.Codec != nil {
		response, err = w.Codec.Decode(stored)
	}
	if err != nil {
		return nil, ack.Applied(wire.ErrUnstorable, "the stored response does not decode: "+err.Error())
	}
	return response, nil
}
