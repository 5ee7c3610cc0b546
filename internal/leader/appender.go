package leader

import (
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

// appended is an entry that raft has been given.
type appended struct {
	at       time.Time
	future   raft.ApplyFuture
	requests []*request // one for each record
	plain    bool       // it has nothing of ours, and is its one request's command
}

// append waits until raft has taken an entry, or until ctx's deadline. Like the next two, it
// must be followed by complete.
func (a *appender) append(ctx context.Context, l raft.Log, requests []*request) appended {
	var timeout time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(time.Until(deadline), 1) // to raft, 0 means none
	}
	a.pulse.Begin()
	return appended{at: time.Now(), future: a.cfg.Raft.ApplyLog(l, timeout), requests: requests}
}

func (a *appender) appendPlain(ctx context.Context, l raft.Log, call *request) appended {
	e := a.append(ctx, l, []*request{call})
	e.plain = true
	return e
}

func (a *appender) refuse(requests []*request, why error) appended {
	a.pulse.Begin()
	return appended{future: failedFuture{why}, requests: requests}
}

// failedFuture is that of an entry which raft never got.
type failedFuture struct{ err error }

func (f failedFuture) Error() error { return f.err }
func (failedFuture) Index() uint64  { return 0 }
func (failedFuture) Response() any  { return nil }

// complete hands out the verdicts of an entry, once a quorum has it on disk and the
// machine has applied it. No command is acked anywhere else.
func (a *appender) complete(e appended) (*replica.Result, error) {
	result, err := a.resultOf(e)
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

func (a *appender) resultOf(e appended) (*replica.Result, error) {
	if err := a.wait(e.future); err != nil {
		return nil, err
	}
	response := e.future.Response()
	if result, ours := response.(*replica.Result); ours {
		return result, nil
	}
	if response == replica.ErrLeftOver { //nolint:errorlint // The user's FSM may answer with any other.
		return nil, errShutDown
	}
	// A machine answers with another error only once it has stopped. Any other is not its own.
	if err := a.cfg.Machine.Err(); err != nil {
		return nil, err
	}
	if e.plain {
		return &replica.Result{Verdicts: []replica.Verdict{{Decision: replica.Decision{Index: e.future.Index(), Response: response}}}}, nil
	}
	return nil, fmt.Errorf("raft's FSM answered with a %T: the result of fsm.Wrap must be outermost, and the very FSM that raft was given", response)
}

// wait waits for a future, until Close gives up.
func (a *appender) wait(f raft.Future) error {
	err := raftapi.Wait(f, a.abandoned)
	if errors.Is(err, raft.ErrRaftShutdown) && a.closing.Err() != nil {
		return errShutDown
	}
	return err
}
