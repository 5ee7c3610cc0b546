package replica

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/internal/ack"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// Codec is documented in package fsm.
type Codec interface {
	Encode(response any) ([]byte, error)
	Decode(stored []byte) (any, error)
}

// storeResponse returns what to store of a wrapped FSM's response.
func storeResponse(response any, codec Codec, limit int) wire.Reply {
	if response == nil {
		return wire.Reply{Status: wire.Nothing}
	}
	problem := errors.New("anything but nil, []byte and error needs fsm.WithCodec")
	if codec != nil {
		var body []byte
		if body, problem = codec.Encode(response); problem == nil {
			reply := outcome.Reply(body, nil, limit)
			if reply.Status == wire.OK {
				reply.Status = wire.Coded
			}
			return reply
		}
	}
	switch response := response.(type) {
	case []byte:
		return outcome.Reply(response, nil, limit)
	case error:
		if outcome.Real(response) == nil {
			return wire.Reply{Status: wire.Nothing}
		}
		return outcome.Reply(nil, response, limit)
	}
	return outcome.Because(wire.FailedUnstorable, fmt.Errorf("%w: it is of type %T: %w", outcome.ErrUnstorable, response, problem))
}

// Response returns what the caller of a Direct record sees of its decision.
func (m *Machine) Response(d *Decision, keyed bool) (any, error) {
	reply, err := wire.DecodeReply(bytes.Clone(d.Reply)) // the original is part of the state
	if err != nil {
		return nil, ack.Unknown(err)
	}
	body, err := outcome.Of(reply)
	if !m.Wraps() || d.Index == 0 {
		if err != nil {
			return nil, err
		}
		return body, nil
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
		return m.wrapper.decode(body)
	default:
		return nil, err
	}
}

func (w *wrapper) decode(stored []byte) (response any, err error) {
	if err = errors.New("this node has no codec"); w.Codec != nil {
		response, err = w.Codec.Decode(stored)
	}
	if err != nil {
		return nil, ack.Applied(outcome.ErrUnstorable, "the stored response does not decode: "+err.Error())
	}
	return response, nil
}
