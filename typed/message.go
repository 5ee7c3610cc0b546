package typed

import (
	"fmt"

	"github.com/raftonce/raftonce"
)

// Message describes events or effects of type T. It is safe for concurrent use.
type Message[T any] struct {
	envelope[T]
}

// NewMessage declares a message. The name, of 1 to 255 bytes, is stored: keep it
// for good.
func NewMessage[T any](name string) Message[T] { return Message[T]{newEnvelope[T](name)} }

// Send is [fsm.Context.Send] with types.
func (m Message[T]) Send(c *raftonce.Context, to raftonce.SessionID, event T) (sent bool, err error) {
	err = m.emit(c, &event, func(b []byte) { sent = c.Send(to, b) })
	return sent, err
}

// Effect is [fsm.Context.Effect] with types.
func (m Message[T]) Effect(c *raftonce.Context, effect T) error { return m.emit(c, &effect, c.Effect) }

// EffectOn is [fsm.Context.EffectOn] with types.
func (m Message[T]) EffectOn(c *raftonce.Context, lane string, effect T) error {
	return m.emitOn(c, lane, &effect)
}

// Encode returns the bytes of a message, as for a test of an effect handler.
func (m Message[T]) Encode(message T) ([]byte, error) { return m.seal(&message) }

// Is reports whether an event, or an effect's body, is one of these messages.
func (m Message[T]) Is(b []byte) bool {
	name, _ := open(b)
	return string(name) == m.name
}

// Decode returns the value of an event, or of an effect's body.
func (m Message[T]) Decode(b []byte) (none T, _ error) {
	name, value := open(b)
	if string(name) != m.name {
		return none, fmt.Errorf("the message is a %q, not a %q", name, m.name)
	}
	return m.decode(value, false)
}
