package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/replica"
)

// appender gives entries to raft, and hands out their verdicts. It is safe for concurrent use.
type appender struct {
	cfg       *Config
	closing   context.Context
	abandoned chan struct{} // closed when Close has stopped waiting for raft's futures
	pulse     health.Pulse
}

// encoded is an entry that raft can take, unless it has an error.
type encoded struct {
	log      raft.Log
	requests []*request // one for each record
	err      error
}

// appended is an entry that raft has been given.
type appended struct {
	at       time.Time
	future   raft.ApplyFuture
	requests []*request
}

// append must be followed by complete.
func (a *appender) append(e encoded) appended {
	a.pulse.Begin()
	if e.err != nil {
		a.cfg.Log.Error("dropped an entry that no replica could read; this is a bug in raftonce", "error", e.err)
		return appended{future: failedFuture{e.err}, requests: e.requests}
	}
	return appended{at: time.Now(), future: a.cfg.Raft.ApplyLog(e.log, 0), requests: e.requests}
}

// failedFuture is that of an entry which raft never got.
type failedFuture struct{ err error }

func (f failedFuture) Error() error { return f.err }
func (failedFuture) Index() uint64  { return 0 }
func (failedFuture) Response() any  { return nil }

// complete hands out the verdicts of an entry, once a quorum has it on disk and the
// machine has applied it. No command is acked anywhere else.
func (a *appender) complete(e appended) (*replica.Result, error) {
	result, err := a.resultOf(e.future)
	a.pulse.End()
	for i, r := range e.requests {
		if err == nil && r.done != nil {
			r.done(&result.Verdicts[i])
		} else if err != nil && r.failed != nil {
			r.failed(err)
		}
	}
	if err == nil {
		a.cfg.Committed(e.at)
	}
	return result, err
}

func (a *appender) resultOf(future raft.ApplyFuture) (*replica.Result, error) {
	if err := a.wait(future); err != nil {
		return nil, err
	}
	if result, ours := future.Response().(*replica.Result); ours {
		return result, nil
	}
	// A machine answers with an error only once it has stopped. Any other is not its own.
	if err := a.cfg.Machine.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("raft's FSM answered with a %T: the result of fsm.Wrap must be outermost, and the very FSM that raft was given", future.Response())
}

// applyPlain appends a call's entry that has nothing of ours, and waits for the FSM's response.
func (a *appender) applyPlain(l raft.Log, call *request) {
	future := a.cfg.Raft.ApplyLog(l, 0)
	if err := cmp.Or(a.wait(future), a.cfg.Machine.Err()); err != nil {
		call.failed(err)
		return
	}
	call.done(&replica.Verdict{Decision: replica.Decision{Index: future.Index(), Response: future.Response()}})
}

// wait waits for a future, until Close gives up.
func (a *appender) wait(f raft.Future) error {
	err := raftapi.Wait(f, a.abandoned)
	if errors.Is(err, raft.ErrRaftShutdown) && a.closing.Err() != nil {
		return errShutDown
	}
	return err
}
