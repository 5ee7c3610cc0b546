package raftonce

import (
	"context"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/outbox"
)

// Effect is something that a service wants done outside the cluster.
type Effect struct {
	// ID is the same each time this effect is handled, on any node, and is no
	// other effect's. Give it to the other side, to drop repeats by.
	ID string
	// Emitted is the log's time when the service emitted it.
	Emitted time.Time
	// Service is the position of that service in its [Group].
	Service int
	Body    []byte
	// Lane is what Context.EffectOn was given, and empty for Context.Effect.
	Lane string
	// Attempt counts from 1, and does so again under each new leader.
	Attempt int

	attempt *outbox.Attempt // nil if the user has made it
}

func effectOf(a *outbox.Attempt) Effect {
	return Effect{ID: a.ID(), Emitted: time.Unix(0, a.Emitted).UTC(), Service: a.Service, Body: a.Body, Lane: a.Lane, Attempt: a.Count, attempt: a}
}

func init() { harness.EffectOf = effectOf }

// Report tells the service how the effect went. Call it before the handler returns. If that returns
// nil, and this attempt is the one that the log records, then cmd goes through Apply with the origin
// [FromEffect]. So an effect has at most one report, however often it is handled, and no key is needed.
//
// A second call replaces the first. A cmd over [Limits].MaxMessageBytes fails the attempt. An
// error that Apply returns for it is logged and counted; ErrUnknownCommand fails the attempt too.
func (e Effect) Report(cmd []byte) {
	if e.attempt != nil {
		e.attempt.Report(cmd)
	}
}

// RetryAfter returns an error for an [EffectHandler], by which the next attempt comes after d, as when
// the other side has asked for that. It matches err. d is kept between 20 ms and 24 hours, and a new
// leader does not know of it.
func RetryAfter(d time.Duration, err error) error { return outbox.RetryAfter(d, err) }

// EffectHandler carries out effects, at least once each. It runs on the leader, outside
// Apply. It gets those of one lane one at a time, in the order emitted, and is called
// concurrently for different lanes. The effects that have no lane count as one. After an error
// it is called again, with a growing pause, and later effects of that lane wait. To give up, call
// [Effect.Report] with the failure, and return nil.
//
// ctx ends when the attempt times out, or the node stops leading. The next leader may then run the same
// effect, even one that has succeeded or is still running here.
//
// For an effect with no lane, never wait for a [Client]'s command here: under a full backlog that waits
// for this handler, and neither would go on. [Node.Apply] with ctx passes the backlog.
type EffectHandler func(ctx context.Context, effect Effect) error

func (h EffectHandler) inner() func(context.Context, *outbox.Attempt) error {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, a *outbox.Attempt) error { return h(ctx, effectOf(a)) }
}
