package typed

import (
	"fmt"
	"slices"
	"sort"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/pack"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// Handler is one thing that a service with state S does. See [On].
type Handler[S any] struct {
	add   func(*Handlers[S], terms)
	terms terms
}

// terms is when, and how, a handler takes part.
type terms struct {
	since  uint64
	strict bool
}

// Since returns a handler that exists only from the switch to that service version. Until then its
// command gets ErrUnknownCommand, just as from the release before. A command may have one handler for
// each version, and the latest that the cluster has reached is the one called.
func (h Handler[S]) Since(version uint64) Handler[S] {
	h.terms.since = version
	return h
}

// Strict returns a handler that refuses a command or a query with a field that it does not know, such as
// a misspelt one, unless that is nil, false, 0 or empty. The error names the field, and matches ErrUnknownCommand.
//
// To add a field later, keep this handler with the old type, and add one for the new type with [Handler.Since].
func (h Handler[S]) Strict() Handler[S] {
	h.terms.strict = true
	return h
}

// versioned is a function that exists from a version on.
type versioned[F any] struct {
	since uint64
	call  F
}

// caller is a kind of context.
type caller interface {
	*raftonce.Context | *raftonce.QueryContext
}

func invocation[X caller](c X) *replica.Invocation { return (*replica.Invocation)(c) }

// byName finds what to do with an envelope, by its name. Each has the latest version first.
type byName[S any, X caller] map[string][]versioned[func(state *S, c X, value []byte) ([]byte, error)]

func (h byName[S, X]) call(state *S, c X, sealed []byte) ([]byte, error) {
	name, value := open(sealed)
	if len(name) == 0 {
		return nil, wire.Unknown(": its bytes are not those of a typed one")
	}
	for _, handler := range h[string(name)] {
		if handler.since == 0 || handler.since <= invocation(c).Version() {
			return handler.call(state, c, value)
		}
	}
	return nil, wire.Unknown(fmt.Sprintf(" %q", name))
}

func (h byName[S, X]) add(name string, since uint64, call func(*S, X, []byte) ([]byte, error)) {
	all := h[name]
	i := sort.Search(len(all), func(i int) bool { return all[i].since <= since })
	if i < len(all) && all[i].since == since {
		panic(fmt.Sprintf("typed: %q has two handlers", name))
	}
	h[name] = slices.Insert(all, i, versioned[func(*S, X, []byte) ([]byte, error)]{since, call})
}

// On handles a command. The handler obeys the rules of [raftonce.Service]; a
// method expression such as (*Counter).add fits. A command that does not decode
// is answered with a ServiceError, and the handler does not see it.
func On[S, C, R any](cmd Command[C, R], handle func(state *S, c *raftonce.Context, cmd C) (R, error)) Handler[S] {
	return Handler[S]{add: func(s *Handlers[S], t terms) { s.commands.add(cmd.name, t.since, serve(cmd.envelope, t, handle)) }}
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
	return Handler[S]{add: func(s *Handlers[S], t terms) { s.queries.add(query.name, t.since, serve(query.envelope, t, handle)) }}
}

// OnSessionOpened is called as [raftonce.SessionObserver] describes.
func OnSessionOpened[S any](handle func(state *S, c *raftonce.Context, s raftonce.Session)) Handler[S] {
	return Handler[S]{add: func(s *Handlers[S], t terms) { s.opened = append(s.opened, from(t.since, handle)) }}
}

// OnSessionEnded is called as [raftonce.SessionObserver] describes.
func OnSessionEnded[S any](handle func(state *S, c *raftonce.Context, s raftonce.Session, why raftonce.EndReason)) Handler[S] {
	return Handler[S]{add: func(s *Handlers[S], t terms) { s.ended = append(s.ended, from(t.since, handle)) }}
}

// OnUpgrade has migrate called once, on every replica, at the entry that raises the service version to
// or past this one; in a new cluster too. Several run in the order of their versions, and then as given.
// migrate obeys the rules of [raftonce.Service]. OnUpgrade panics for version 0, to which nothing rises.
func OnUpgrade[S any](version uint64, migrate func(state *S, c *raftonce.Context)) Handler[S] {
	if version == 0 {
		panic("typed: OnUpgrade: a cluster starts at version 0, so that migration would never run; put it in the initial state")
	}
	return Handler[S]{add: func(s *Handlers[S], t terms) {
		since := max(version, t.since)
		s.migrations = slices.Insert(s.migrations, sort.Search(len(s.migrations), func(i int) bool { return s.migrations[i].since > since }), from(since, migrate))
	}}
}

func from[F any](version uint64, call F) versioned[F] { return versioned[F]{version, call} }

func serve[S, T, R any, X caller](e envelope[T], t terms, handle func(*S, X, T) (R, error)) func(*S, X, []byte) ([]byte, error) {
	return func(state *S, c X, value []byte) ([]byte, error) {
		trace[T](invocation(c), replica.Taken, e.name, value)
		v, err := e.decode(value, t.strict)
		if err != nil {
			return nil, err
		}
		reply, err := handle(state, c, v)
		if wire.RealError(err) != nil {
			return nil, err
		}
		encoded, err := pack.Append(nil, &reply)
		trace[R](invocation(c), replica.Replied, e.name, encoded)
		return encoded, err
	}
}
