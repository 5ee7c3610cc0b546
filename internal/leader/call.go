package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/ack"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// maxCalls bounds the calls that are queued or in flight. Further callers wait.
const maxCalls = 4096

// call is a record from within this process. It has no session to resend it, so
// its caller is told exactly what became of this one attempt.
type call struct {
	record  wire.Record
	claimed atomic.Bool // by the committer to append it, or by the caller to withdraw it
	done    chan struct{}
	verdict *replica.Verdict
	err     error
}

// Apply runs one command on the leader.
func (s *Server) Apply(ctx context.Context, cmd wire.Command) (response any, d *replica.Decision, err error) {
	if s.Check != nil { // it is to run on the leader only
		if _, err := s.readyTerm(ctx); err != nil {
			return nil, nil, ack.NotApplied(err)
		}
	}
	if status, err := s.check(&cmd); err != nil {
		_, err = outcome.Of(outcome.Because(status, err))
		return nil, nil, err
	}
	// The caller may have gone, and reused its memory, before the entry is built.
	verdict, err := s.Call(ctx, &wire.Direct{Command: cmd.Clone()})
	if err != nil {
		return nil, nil, err
	}
	if verdict.Reply == nil {
		return verdict.Response, &verdict.Decision, nil // a plain entry
	}
	response, err = s.Machine.Response(&verdict.Decision, len(cmd.Key) > 0)
	return response, &verdict.Decision, err
}

// Enable writes the first entry of ours.
func (s *Server) Enable(ctx context.Context) error {
	if !s.Machine.Wraps() {
		return nil // a service needs no enabling
	}
	_, err := s.Call(ctx, &s.Settings)
	return err
}

// Call appends one record, and returns its verdict. An error is
// ack.ErrNotApplied or ack.ErrUnknownOutcome.
func (s *Server) Call(ctx context.Context, record wire.Record) (*replica.Verdict, error) {
	// A call waits for the backlog, and that waits for the effect handler. So the
	// handler's own calls go the way of a session's open, which nothing holds.
	if t, ok := ctx.Value(handlerOf{s}).(*term); ok && ctx.Err() == nil && t.ctx.Err() == nil {
		verdict, err := t.propose(ctx, record)
		if err != nil {
			return nil, ack.Unknown(err)
		}
		return verdict, nil
	}
	select {
	case s.callSlots <- struct{}{}:
	case <-ctx.Done():
		return nil, ack.NotApplied(ctx.Err())
	case <-s.closing.Done():
		return nil, ack.NotApplied(s.errClosed())
	}
	var c *call
	err := errTermOver
	for errors.Is(err, errTermOver) { // the next term may be this node's too
		c = &call{record: record, done: make(chan struct{})}
		err = s.place(ctx, c)
	}
	if err != nil {
		<-s.callSlots
		return nil, ack.NotApplied(err)
	}

	select {
	case <-c.done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-s.abandoned:
		err = fmt.Errorf("%w: %w", outcome.ErrClosed, raft.ErrRaftShutdown)
	}
	select {
	case <-c.done:
		return c.verdict, c.err
	default:
		return nil, ack.Unknown(err)
	}
}

// errClosed matches raft's own error too, if raft has been shut down.
func (s *Server) errClosed() error {
	if s.Raft.State() == raft.Shutdown {
		return fmt.Errorf("%w: %w", outcome.ErrClosed, raft.ErrRaftShutdown)
	}
	return outcome.ErrClosed
}

// place returns nil once the committer has c.
func (s *Server) place(ctx context.Context, c *call) error {
	t, err := s.readyTerm(ctx)
	if err != nil {
		return err
	}
	if !s.Machine.Enabled() && c.record != wire.Record(&s.Settings) && !s.isPlain(c.record) {
		return outcome.ErrNotEnabled
	}
	return t.await(ctx, c)
}

// readyTerm returns the term, once its machine has caught up with the log.
func (s *Server) readyTerm(ctx context.Context) (*term, error) {
	for {
		t, changed := s.current()
		var ready <-chan struct{}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case s.Raft.State() == raft.Shutdown, s.closing.Err() != nil:
			return nil, s.errClosed()
		case !s.Cluster.Leads():
			return nil, raft.ErrNotLeader
		case t != nil && t.ctx.Err() == nil:
			ready = t.ready
		}
		select {
		case <-ready:
			return t, nil
		case <-changed:
		case <-ctx.Done():
		case <-s.closing.Done():
		}
	}
}

// await queues c. It returns an error only if it has withdrawn c unappended.
func (t *term) await(ctx context.Context, c *call) (err error) {
	t.mu.Lock()
	t.calls = dropWithdrawn(append(t.calls, c))
	t.mu.Unlock()
	t.wake.Ring()
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-t.closing.Done():
		err = t.errClosed()
	case <-t.ctx.Done():
		err = context.Cause(t.ctx)
	}
	if c.claimed.CompareAndSwap(false, true) {
		return err
	}
	return nil
}

// dropWithdrawn keeps the queue bounded while nothing is admitted.
func dropWithdrawn(calls []*call) []*call {
	if len(calls) < 2*maxCalls {
		return calls
	}
	return slices.DeleteFunc(calls, func(c *call) bool { return c.claimed.Load() })
}

// request returns the request of a call that the committer has claimed.
func (c *call) request(s *Server) request {
	finish := func(v *replica.Verdict, err error) {
		c.verdict, c.err = v, err
		close(c.done)
		<-s.callSlots
	}
	return request{
		record: c.record,
		done:   func(v *replica.Verdict) { finish(v, nil) },
		failed: func(err error) { finish(nil, classify(err)) },
	}
}

// classify says what an error of raft means. Only these three prove that the
// entry is not in the log; after any other, a store's too, it may yet commit.
func classify(err error) error {
	for _, definite := range []error{raft.ErrNotLeader, raft.ErrEnqueueTimeout, raft.ErrLeadershipTransferInProgress} {
		if errors.Is(err, definite) {
			return ack.NotApplied(err)
		}
	}
	return ack.Unknown(err)
}

// Order appends an operator's record, ahead of any commands that wait. An error
// matches raft.ErrNotLeader if another node should be asked.
func (s *Server) Order(ctx context.Context, record wire.Record) (*replica.Verdict, error) {
	t, err := s.readyTerm(ctx)
	if err != nil {
		return nil, err
	}
	return t.propose(ctx, record)
}
