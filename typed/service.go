package typed

import (
	"bytes"
	"fmt"
	"io"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed/internal/pack"
)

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
	return &service[S]{state, NewHandlers(with...)}
}

type service[S any] struct {
	state    *S
	handlers *Handlers[S]
}

func (s *service[S]) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	return s.handlers.Apply(s.state, c, cmd)
}

func (s *service[S]) Query(c *raftonce.QueryContext, query []byte) ([]byte, error) {
	return s.handlers.Query(s.state, c, query)
}

func (s *service[S]) SessionOpened(c *raftonce.Context, session raftonce.Session) {
	s.handlers.SessionOpened(s.state, c, session)
}

func (s *service[S]) SessionEnded(c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	s.handlers.SessionEnded(s.state, c, session, why)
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
