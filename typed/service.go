package typed

import (
	"fmt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/pack"
)

// NewService returns a service that keeps its state in *state, which must be in
// its initial form, the same on every node. Look at it only from handlers, or
// within Node.Read or Node.ReadStale.
//
// A field that a snapshot lacks gets its initial value, as on a node that replays the log. So a later
// release may add fields to S. NewService panics if one is tagged omitzero and does not start as zero. One that is
// tagged "-", or lies in an element of a map or a slice, comes back as zero.
//
// A snapshot encodes the state while no command runs. If the state is large,
// give S a method "Clone() *S": only that then holds commands up, and no encoded copy is held in memory.
// A clone may share whatever is never changed again.
func NewService[S any](state *S, with ...Handler[S]) raftonce.Service {
	mustStore[S]("NewService")
	if state == nil {
		panic("typed: NewService: the state is nil")
	}
	initial, err := pack.Append(nil, state)
	if err == nil {
		if err := pack.CheckStart(state); err != nil {
			panic(fmt.Sprintf("typed: NewService: %v", err))
		}
	}
	return &service[S]{state, initial, NewHandlers(with...)}
}

type service[S any] struct {
	state    *S
	initial  []byte // nil if the state did not encode, as it may later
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

func (s *service[S]) VersionRaised(c *raftonce.Context, from uint64) {
	s.handlers.VersionRaised(s.state, c, from)
}
