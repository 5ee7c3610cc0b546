package typed

import (
	"bytes"
	"fmt"
	"io"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/typed/internal/pack"
)

// Handler is one thing that a service with state S does. See [On].
type Handler[S any] struct {
	add func(*service[S])
}

// handlers finds what to do with an envelope, by its name. X is a kind of context.
type handlers[S, X any] map[string]func(state *S, c X, value []byte) ([]byte, error)

func (h handlers[S, X]) call(state *S, c X, sealed []byte) ([]byte, error) {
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
	return Handler[S]{func(s *service[S]) { register(s.commands, cmd.name, serve(cmd.envelope, handle)) }}
}

// OnOwn is [On] for a command that only services may send, as an offer or a
// timer. From a client it is answered with a ServiceError.
func OnOwn[S, C, R any](cmd Command[C, R], handle func(state *S, c *raftonce.Context, cmd C) (R, error)) Handler[S] {
	return On(cmd, func(state *S, c *raftonce.Context, v C) (none R, _ error) {
		if from := c.Origin().Kind; from != raftonce.FromService && from != raftonce.FromTimer {
			return none, fmt.Errorf("only a service may send %q", cmd.name)
		}
		return handle(state, c, v)
	})
}

// OnQuery handles a query. The handler must not change the state.
func OnQuery[S, Q, R any](query Query[Q, R], handle func(state *S, c *raftonce.QueryContext, query Q) (R, error)) Handler[S] {
	return Handler[S]{func(s *service[S]) { register(s.queries, query.name, serve(query.envelope, handle)) }}
}

// OnSessionOpened is called as [raftonce.SessionObserver] describes.
func OnSessionOpened[S any](handle func(state *S, c *raftonce.Context, s raftonce.Session)) Handler[S] {
	return Handler[S]{func(s *service[S]) { s.opened = append(s.opened, handle) }}
}

// OnSessionEnded is called as [raftonce.SessionObserver] describes.
func OnSessionEnded[S any](handle func(state *S, c *raftonce.Context, s raftonce.Session, why raftonce.EndReason)) Handler[S] {
	return Handler[S]{func(s *service[S]) { s.ended = append(s.ended, handle) }}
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

// NewService returns a service that keeps its state in *state, which must be in
// its initial form, the same on every node. Look at it only from handlers, or
// within Node.ReadStale.
//
// A snapshot encodes the state while no command runs. If the state is large,
// give S a method "Clone() *S": only that then holds commands up.
func NewService[S any](state *S, with ...Handler[S]) raftonce.Service {
	mustStore[S]("NewService")
	if state == nil {
		panic("typed: NewService: the state is nil")
	}
	s := &service[S]{state: state, commands: handlers[S, *raftonce.Context]{}, queries: handlers[S, *raftonce.QueryContext]{}}
	for _, h := range with {
		h.add(s)
	}
	return s
}

type service[S any] struct {
	state    *S
	commands handlers[S, *raftonce.Context]
	queries  handlers[S, *raftonce.QueryContext]
	opened   []func(*S, *raftonce.Context, raftonce.Session)
	ended    []func(*S, *raftonce.Context, raftonce.Session, raftonce.EndReason)
}

func (s *service[S]) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	return s.commands.call(s.state, c, cmd)
}

func (s *service[S]) Query(c *raftonce.QueryContext, query []byte) ([]byte, error) {
	if len(s.queries) == 0 {
		return nil, raftonce.ErrNoQuerier
	}
	return s.queries.call(s.state, c, query)
}

func (s *service[S]) SessionOpened(c *raftonce.Context, session raftonce.Session) {
	for _, handle := range s.opened {
		handle(s.state, c, session)
	}
}

func (s *service[S]) SessionEnded(c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	for _, handle := range s.ended {
		handle(s.state, c, session, why)
	}
}

func (s *service[S]) Snapshot() (io.WriterTo, error) {
	if cloner, ok := any(s.state).(interface{ Clone() *S }); ok {
		return clone[S]{cloner.Clone()}, nil
	}
	encoded, err := pack.Append(nil, s.state)
	return bytes.NewReader(encoded), err
}

type clone[S any] struct{ state *S }

func (c clone[S]) WriteTo(w io.Writer) (int64, error) {
	encoded, err := pack.Append(nil, c.state)
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(encoded).WriteTo(w)
}

func (s *service[S]) Restore(r io.Reader) error {
	encoded, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	restored, err := pack.Decode[S](encoded)
	if err != nil {
		return fmt.Errorf("the snapshot does not decode as a %T: %w", restored, err)
	}
	*s.state = restored
	return nil
}
