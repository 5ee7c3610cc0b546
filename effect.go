package raftonce

import (
	"context"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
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
}

// EffectHandler carries out effects, at least once each. It runs on the leader,
// outside Apply, one effect at a time and in the order emitted. After an error
// it is called again, with a growing pause, and later effects wait.
//
// ctx ends when the node stops leading. The next leader may then run the same
// effect, even one that has succeeded or is still running here.
//
// To tell the service how an effect went, call [Node.Apply] with ctx, and with the
// effect's ID as the key. Never wait for a [Client]'s command here: under a full
// backlog that waits for this handler, and neither would go on.
type EffectHandler func(ctx context.Context, effect Effect) error

func (h EffectHandler) inner() func(context.Context, wire.EffectItem) error {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, e wire.EffectItem) error {
		return h(ctx, Effect{ID: e.ID(), Emitted: time.Unix(0, e.Emitted).UTC(), Service: e.Service, Body: e.Body})
	}
}
