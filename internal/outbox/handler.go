package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/internal/wire"
)

var errNoHandler = errors.New("this node has no handler for effects; set Effects in its config")

// Handler is the user's function. A node has one for all its outboxes, so that a call which
// outlasts its leadership never runs beside the next one's.
type Handler struct {
	handle func(context.Context, wire.EffectItem) error
	busy   chan struct{} // holds a token while an outbox may call handle
}

// NewHandler takes nil if the user has none. Effects then wait for another leader.
func NewHandler(handle func(context.Context, wire.EffectItem) error) *Handler {
	return &Handler{handle: handle, busy: make(chan struct{}, 1)}
}

func (h *Handler) call(ctx context.Context, effect wire.EffectItem) (err error) {
	if h.handle == nil {
		return errNoHandler
	}
	defer func() {
		if p := recover(); p != nil { // the next leader would only meet the same panic
			err = fmt.Errorf("panic: %q", fmt.Sprint(p))
		}
	}()
	effect.Body = bytes.Clone(effect.Body)
	return h.handle(ctx, effect)
}
