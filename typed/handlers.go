package typed

import (
	"fmt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/typed/internal/pack"
)

// Handler is one thing that a service with state S does. See [On].
type Handler[S any] struct {
	add func(*Handlers[S])
}

// byName finds what to do with an envelope, by its name. X is a kind of context.
type byName[S, X any] map[string]func(state *S, c X, value []byte) ([]byte, error)

func (h byName[S, X]) call(state *S, c X, sealed []byte) ([]byte, error) {
	name, value := open(sealed)
	handle := h[string(name)]
	if len(name) == 0 {
		return nil, fmt.Errorf("%w: its bytes are not those of a typed one", raftonce.ErrUnknownCommand)
	}
	if handle == nil {
		return nil, fmt.Errorf("%w %q", raftonce.ErrUnknownCommand, name)
	}
	return handle(state, c, value)
}

// On handles a command. The handler obeys the rules of [raftonce.Service]; a
// method expression such as (*Counter).add fits. A command that does not decode
// is answered with a ServiceError, and the handler does not see it.
func On[S, C, R any](cmd Command[C, R], handle func(state *S, c *raftonce.Context, cmd C) (R, error)) Handler[S] {
	return Handler[S]{func(s *Handlers[S]) { register(s.commands, cmd.name, serve(cmd.envelope, handle)) }}
}

// OnOwn is [On] for a command that only services may send, as an offer, a
// timer or the report of an effect. From a client or a link it is answered with a ServiceError.
func OnOwn[S, C, R any](cmd Command[C, R], handle func(state *S, c *raftonce.Context, cmd C) (R, error)) Handler[S] {
	return On(cmd, func(state *S, c *raftonce.Context, v C) (none R, _ error) {
		if from := c.Origin().Kind; from != raftonce.FromService && from != raftonce.FromTimer && from != raftonce.FromEffect {
			return none, fmt.Errorf("only a service may send %q", cmd.name)
		}
		return handle(state, c, v)
	})
}

// OnQuery handles a query. The handler must not change the state.
func OnQuery[S, Q, R any](query Query[Q, R], handle func(state *S, c *raftonce.QueryContext, query Q) (R, error)) Handler[S] {
	return Handler[S]{func(s *Handlers[S]) { register(s.queries, query.name, serve(query.envelope, handle)) }}
}

// OnSessionOpened is called as [raftonce.SessionObserver] describes.
func OnSessionOpened[S any](handle func(state *S, c *raftonce.Context, s raftonce.Session)) Handler[S] {
	return Handler[S]{func(s *Handlers[S]) { s.opened = append(s.opened, handle) }}
}

// OnSessionEnded is called as [raftonce.SessionObserver] describes.
func OnSessionEnded[S any](handle func(state *S, c *raftonce.Context, s raftonce.Session, why raftonce.EndReason)) Handler[S] {
	return Handler[S]{func(s *Handlers[S]) { s.ended = append(s.ended, handle) }}
}

func register[F any](handlers map[string]F, name string, handler F) {
	if _, taken := handlers[name]; taken {
		panic(fmt.Sprintf("typed: %q has two handlers", name))
	}
	handlers[name] = handler
}

func serve[S, X, T, R any](e envelope[T], handle func(*S, X, T) (R, error)) func(*S, X, []byte) ([]byte, error) {
	return func(state *S, c X, value []byte) ([]byte, error) {
		v, err := e.decode(value)
		if err != nil {
			return nil, err
		}
		reply, err := handle(state, c, v)
		if wire.RealError(err) != nil {
			return nil, err
		}
		return pack.Append(nil, &reply)
	}
}

// Handlers is a service but for its state, which it is given with each call. It is for a
// state on disk, where S is the database's transaction: package boltstate takes a
// Handlers[bbolt.Tx]. For a state in memory, use [NewService].
type Handlers[S any] struct {
	commands byName[S, *raftonce.Context]
	queries  byName[S, *raftonce.QueryContext]
	opened   []func(*S, *raftonce.Context, raftonce.Session)
	ended    []func(*S, *raftonce.Context, raftonce.Session, raftonce.EndReason)
}

// NewHandlers gathers handlers.
func NewHandlers[S any](with ...Handler[S]) *Handlers[S] {
	h := &Handlers[S]{commands: byName[S, *raftonce.Context]{}, queries: byName[S, *raftonce.QueryContext]{}}
	for _, handler := range with {
		handler.add(h)
	}
	return h
}

// Apply gives a command to its handler.
func (h *Handlers[S]) Apply(state *S, c *raftonce.Context, cmd []byte) ([]byte, error) {
	return h.commands.call(state, c, cmd)
}

// Query gives a query to its handler.
func (h *Handlers[S]) Query(state *S, c *raftonce.QueryContext, query []byte) ([]byte, error) {
	if len(h.queries) == 0 {
		return nil, raftonce.ErrNoQuerier
	}
	return h.queries.call(state, c, query)
}

// SessionOpened calls those from [OnSessionOpened].
func (h *Handlers[S]) SessionOpened(state *S, c *raftonce.Context, session raftonce.Session) {
	for _, handle := range h.opened {
		handle(state, c, session)
	}
}

// SessionEnded calls those from [OnSessionEnded].
func (h *Handlers[S]) SessionEnded(state *S, c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	for _, handle := range h.ended {
		handle(state, c, session, why)
	}
}
