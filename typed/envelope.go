package typed

import (
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/pack"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// envelope puts a T behind its name: a length byte, the name, and the value.
type envelope[T any] struct {
	name string
}

func newEnvelope[T any](name string) envelope[T] {
	if name == "" || len(name) > math.MaxUint8 {
		panic(fmt.Sprintf("typed: the name %q does not have 1 to 255 bytes", name))
	}
	mustStore[T](name)
	return envelope[T]{name}
}

func mustStore[T any](user string) {
	if err := pack.Check[T](); err != nil {
		panic(fmt.Sprintf("typed: %s: %v", user, err))
	}
}

func (e envelope[T]) seal(v *T) ([]byte, error) {
	sealed, err := pack.Append(append([]byte{byte(len(e.name))}, e.name...), v)
	if err != nil {
		return nil, fmt.Errorf("%q does not encode: %w", e.name, err)
	}
	return sealed, nil
}

// emit gives v to send, which emits it on c.
func (e envelope[T]) emit(c *raftonce.Context, v *T, send func([]byte)) error {
	sealed, err := e.sealFor(c, v)
	if err == nil {
		send(sealed)
	}
	return err
}

func (e envelope[T]) emitOn(c *raftonce.Context, lane string, v *T) error {
	sealed, err := e.sealFor(c, v)
	if err != nil {
		return err
	}
	return c.EffectOn(lane, sealed)
}

func (e envelope[T]) sealFor(c *raftonce.Context, v *T) ([]byte, error) {
	sealed, err := e.seal(v)
	_, value := open(sealed)
	trace[T](invocation(c), replica.Emitted, e.name, value)
	return sealed, err
}

// trace takes a nil c, with which a test may call a service.
func trace[T any](c *replica.Invocation, role replica.Role, name string, value []byte) {
	if c != nil {
		c.Trace(replica.Trace{Role: role, Name: name, Type: reflect.TypeFor[T](), Value: value})
	}
}

func (e envelope[T]) decode(value []byte, strict bool) (T, error) {
	decode := pack.Decode[T]
	if strict {
		decode = pack.DecodeStrictly[T]
	}
	v, err := decode(value)
	switch {
	case errors.Is(err, pack.ErrUnknownField): // a later release may know it
		err = wire.Unknown(fmt.Sprintf(" %q: %v", e.name, err))
	case err != nil:
		err = fmt.Errorf("%q does not decode: %w", e.name, err)
	}
	return v, err
}

// open splits what seal made. The name is empty if b is something else.
func open(b []byte) (name, value []byte) {
	if len(b) == 0 || len(b) <= int(b[0]) {
		return nil, nil
	}
	return b[1 : 1+int(b[0])], b[1+int(b[0]):]
}

func decodeReply[R any](name string, reply []byte, err error) (r R, _ error) {
	if err != nil {
		return r, err
	}
	if r, err = pack.Decode[R](reply); err != nil {
		// It has applied, so this is the one class that is true.
		return r, &raftonce.ServiceError{Message: fmt.Sprintf("the reply to %q does not decode: %v", name, err)}
	}
	return r, nil
}
