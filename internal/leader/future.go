package leader

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/future"
	"github.com/raftonce/raftonce/internal/outcome"
)

// errorOf waits for a future, until Close gives up.
func (s *Server) errorOf(f raft.Future) error {
	err := future.Wait(f, s.abandoned)
	if errors.Is(err, raft.ErrRaftShutdown) && s.closing.Err() != nil {
		return fmt.Errorf("%w: %w", outcome.ErrClosed, err)
	}
	return err
}
