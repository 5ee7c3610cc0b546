// Package typed lets you write a service as a state struct and handlers from
// command type to reply type, and call it with those types.
//
// Values are stored as canonical MessagePack, with fields by name. A field that is tagged
// `codec:",omitzero"` is left out while it is zero: tag so each one that a later release adds to a
// command, a reply or a message. To rename one, tag it `codec:"OldName"`.
// A time.Time comes back in UTC, and two pointers to one
// value come back as pointers to two.
//
// A type that would lose something, through an unexported field or an
// interface, makes the function that is given it panic, naming the field. That
// happens when the program starts, as with regexp.MustCompile.
package typed

import (
	"context"
	"fmt"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/pack"
)

// Command describes commands of type C, whose replies are of type R. Declare it
// once, for service and clients. It is safe for concurrent use.
type Command[C, R any] struct {
	envelope[C]
}

// NewCommand declares a command. The name, of 1 to 255 bytes, is stored in the
// log: keep it for good.
func NewCommand[C, R any](name string) Command[C, R] {
	mustStore[R](name)
	return Command[C, R]{newEnvelope[C](name)}
}

// Submit is [raftonce.Client.Submit] with types.
func (c Command[C, R]) Submit(ctx context.Context, client *raftonce.Client, cmd C, opts ...raftonce.SubmitOption) (R, error) {
	p, err := c.SubmitAsync(ctx, client, cmd, opts...)
	if err != nil {
		return c.Reply(nil, err)
	}
	return c.Reply(p.Wait(ctx))
}

// SubmitAsync is [raftonce.Client.SubmitAsync] with types. Give the result of
// Wait to [Command.Reply].
func (c Command[C, R]) SubmitAsync(ctx context.Context, client *raftonce.Client, cmd C, opts ...raftonce.SubmitOption) (*raftonce.Pending, error) {
	encoded, err := c.Encode(cmd)
	if err != nil {
		return nil, ack.NotApplied(err)
	}
	return client.SubmitAsync(ctx, encoded, opts...)
}

// Encode returns the bytes of a command, for calls that take bytes.
func (c Command[C, R]) Encode(cmd C) ([]byte, error) { return c.seal(&cmd) }

// Reply decodes the result of a call that returns bytes, as in
// cmd.Reply(pending.Wait(ctx)). It passes an error on.
func (c Command[C, R]) Reply(reply []byte, err error) (R, error) {
	return decodeReply[R](c.name, reply, err)
}

// Offer is [fsm.Context.Offer] with types.
func (c Command[C, R]) Offer(ctx *raftonce.Context, cmd C) error {
	return c.emit(ctx, &cmd, ctx.Offer)
}

// Schedule is [fsm.Context.Schedule] with types.
func (c Command[C, R]) Schedule(ctx *raftonce.Context, key string, at time.Time, cmd C) error {
	return c.emit(ctx, &cmd, func(b []byte) { ctx.Schedule(key, at, b) })
}

// EffectOn is [fsm.Context.EffectOn] for the lane of a link, whose receiver then gets the command.
func (c Command[C, R]) EffectOn(ctx *raftonce.Context, lane string, cmd C) error {
	return c.emitOn(ctx, lane, &cmd)
}

// Report is [raftonce.Effect.Report] with types. Handle the command with [OnOwn].
func (c Command[C, R]) Report(effect raftonce.Effect, cmd C) error {
	return c.emit(nil, &cmd, effect.Report)
}

// Codec returns the [fsm.Codec] for a wrapped FSM whose responses are of type T,
// besides nil, []byte and error.
func Codec[T any]() fsm.Codec {
	mustStore[T]("Codec")
	return codec[T]{}
}

type codec[T any] struct{}

func (codec[T]) Encode(response any) ([]byte, error) {
	v, ok := response.(T)
	if !ok {
		return nil, fmt.Errorf("the codec is for %T", v)
	}
	return pack.Append(nil, &v)
}

func (codec[T]) Decode(stored []byte) (any, error) { return pack.Decode[T](stored) }
