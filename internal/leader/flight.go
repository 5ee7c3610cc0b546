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

// encoded is an entry that raft can take, unless it has an error.
type encoded struct {
	log      raft.Log
	requests []request
	err      error
}

// flight is an entry that raft has.
type flight struct {
	started  time.Time
	future   raft.ApplyFuture
	requests []request
}

func (t *term) takeOff(e encoded) flight {
	t.Appending.Begin()
	if e.err != nil {
		t.Log.Error("dropped an entry that no replica could read; this is a bug in raftonce", "error", e.err)
		return flight{future: unappended{e.err}, requests: e.requests}
	}
	return flight{started: time.Now(), future: t.Raft.ApplyLog(e.log, 0), requests: e.requests}
}

// unappended is the future of an entry that raft never got.
type unappended struct{ err error }

func (u unappended) Error() error { return u.err }
func (unappended) Index() uint64  { return 0 }
func (unappended) Response() any  { return nil }

// land hands out the verdicts of an entry, once a quorum has it on disk and the
// machine has applied it. No session is acked anywhere else.
func (f flight) land(t *term) {
	result, err := t.resultOf(f.future)
	t.Appending.End()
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
