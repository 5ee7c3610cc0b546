package leader

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/future"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/telemetry"
)

// flight is an entry that raft has.
type flight struct {
	started  time.Time
	future   raft.ApplyFuture
	requests []request
}

func (t *term) takeOff(entry raft.Log, d *draft) flight {
	return flight{started: time.Now(), future: t.Raft.ApplyLog(entry, 0), requests: d.requests}
}

// land hands out the verdicts of an entry, once a quorum has it on disk and the
// machine has applied it. No session is acked anywhere else.
func (f flight) land(t *term) {
	result, err := t.resultOf(f.future)
	for i, r := range f.requests {
		if err == nil && r.done != nil {
			r.done(&result.Verdicts[i])
		} else if err != nil && r.failed != nil {
			r.failed(err)
		}
	}
	if err != nil {
		t.end(err)
		return
	}
	telemetry.Committed(t.ID, f.started)
	t.announce(result)
}

func (s *Server) resultOf(future raft.ApplyFuture) (*replica.Result, error) {
	if err := s.errorOf(future); err != nil {
		return nil, err
	}
	if result, ours := future.Response().(*replica.Result); ours {
		return result, nil
	}
	// A machine answers with an error only once it has stopped. Any other is not its own.
	if err := s.Machine.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("raft's FSM answered with a %T: the result of fsm.Wrap must be outermost, and the very FSM that raft was given", future.Response())
}

// errorOf waits for a future, until Close gives up.
func (s *Server) errorOf(f raft.Future) error {
	err := future.Wait(f, s.abandoned)
	if errors.Is(err, raft.ErrRaftShutdown) && s.closing.Err() != nil {
		return fmt.Errorf("%w: %w", outcome.ErrClosed, err)
	}
	return err
}
