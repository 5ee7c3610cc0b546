package leader

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// maxCalls bounds the proposals, and the calls of the command lane, that are queued or in flight. Further callers wait.
const maxCalls = 4096

// outcome is what became of a call: one record that nobody will send again, so that
// its caller is told exactly what became of this one attempt.
type outcome struct {
	verdict *replica.Verdict
	// If there is no verdict, cause says why, and class makes of that an error which
	// is ack.ErrNotApplied or ack.ErrUnknownOutcome.
	cause error
	class func(error) error
	// withdrawn is set if it was taken out of the inbox again.
	withdrawn bool
}

func notAppended(cause error) outcome { return outcome{cause: cause, class: ack.NotApplied} }

func (o outcome) result() (*replica.Verdict, error) {
	if o.cause != nil {
		return nil, o.class(o.cause)
	}
	return o.verdict, nil
}

// Apply runs one command on the leader.
func (s *Server) Apply(ctx context.Context, cmd wire.Command) (response any, d *replica.Decision, err error) {
	if s.cfg.Check != nil { // it is to run on the leader only
		if _, err := s.awaitServing(ctx); err != nil {
			return nil, nil, ack.NotApplied(err)
		}
	}
	if err := refusal(s.validator.command(&cmd)); err != nil {
		return nil, nil, err
	}
	// The caller may have gone, and reused its memory, before the entry is built.
	verdict, err := s.command(ctx, &wire.Direct{Command: cmd.Clone()}).result()
	if err != nil {
		return nil, nil, err
	}
	response, err = s.responseTo(verdict, len(cmd.Key) > 0)
	return response, &verdict.Decision, err
}

// refusal returns what a caller is told of a validator's word.
func refusal(status wire.Status, why error) (err error) {
	if why != nil {
		_, err = wire.ReplyBecause(status, why).Result()
	}
	return err
}

func (s *Server) responseTo(v *replica.Verdict, keyed bool) (any, error) {
	if v.Reply == nil {
		return v.Response, nil // a plain entry
	}
	return s.cfg.Machine.Kind().Response(&v.Decision, keyed)
}

// Enable writes the first entry of ours, where the machine needs that. If it would be the
// first, then check must pass.
func (s *Server) Enable(ctx context.Context, check func(context.Context) error) error {
	kind := s.cfg.Machine.Kind()
	record := kind.Enabling(s.cfg.Settings)
	if record == nil {
		return nil
	}
	_, err := s.awaitServing(ctx)
	if err == nil && !kind.Enabled() {
		err = check(ctx)
	}
	if err != nil {
		return ack.NotApplied(err)
	}
	if s.cfg.Machine.Progress().Table == 0 {
		_, err = s.command(ctx, record).result()
	}
	return err
}

// Order appends an operator's record, ahead of any commands that wait. An error is
// ack.ErrNotApplied or ack.ErrUnknownOutcome.
func (s *Server) Order(ctx context.Context, record wire.Record) (*replica.Verdict, error) {
	return s.control(ctx, record).result()
}

// Barrier returns when this node has proved that it leads, and has applied all that was acked
// before. It changes nothing, so its error has no outcome. Unlike raft's own barrier it ends with
// ctx, and it puts the cluster's ID into a state that is still empty.
func (s *Server) Barrier(ctx context.Context) error {
	return s.control(ctx, &wire.Finished{}).cause
}

// ReadIndex returns an index by which a replica has all that was acked, or read anywhere, before the call.
// An entry proves that this node still leads. It also tells the followers of that commit, and follows it in their machines.
func (s *Server) ReadIndex(ctx context.Context) (uint64, error) {
	l, err := s.awaitServing(ctx)
	if err != nil {
		return 0, err
	}
	index := s.cfg.Raft.CommitIndex()
	if err := l.control(ctx, &wire.Finished{}).cause; err != nil {
		return 0, err
	}
	if s.cfg.Raft.CurrentTerm() != l.term { // another may have led in between
		return 0, errLeadershipOver
	}
	return index, nil
}

// control makes a call in the control lane, if this node leads.
func (s *Server) control(ctx context.Context, record wire.Record) outcome {
	l, err := s.awaitServing(ctx)
	if err != nil {
		return notAppended(err)
	}
	return l.control(ctx, record)
}

// command makes a call in the command lane, if this node leads.
func (s *Server) command(ctx context.Context, record wire.Record) outcome {
	if l, ok := ctx.Value(handlerOf{s}).(*leadership); ok && ctx.Err() == nil && l.ctx.Err() == nil {
		return l.control(ctx, record) // the command lane may be waiting for this very handler
	}
	for {
		if err := s.takeSlot(ctx); err != nil {
			return notAppended(err)
		}
		l, err := s.awaitServing(ctx)
		if err != nil {
			s.freeSlot()
			return notAppended(err)
		}
		// A call that was still queued when the leadership ended may go to the next, which can be this node's too.
		o := l.call(ctx, record, waiting{lane: commandLane, closing: s.closing.Done(), release: s.freeSlot})
		if !o.withdrawn || !errors.Is(o.cause, errLeadershipOver) {
			return o
		}
	}
}

func (s *Server) takeSlot(ctx context.Context) error {
	select {
	case s.callSlots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closing.Done():
		return s.errClosed()
	}
}

func (s *Server) freeSlot() { <-s.callSlots }

// awaitServing returns the leadership, once its machine has caught up with the log.
func (s *Server) awaitServing(ctx context.Context) (*leadership, error) {
	for {
		l, changed := s.leadership()
		var ready <-chan struct{}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case s.cfg.isShutDown(), s.closing.Err() != nil:
			return nil, s.errClosed()
		case !s.cfg.Cluster.Leads():
			return nil, raft.ErrNotLeader
		case l != nil && l.ctx.Err() == nil:
			ready = l.want()
		}
		select {
		case <-ready:
			return l, nil
		case <-changed:
		case <-ctx.Done():
		case <-s.closing.Done():
		}
	}
}

// waiting is how a call waits. Either channel may be nil.
type waiting struct {
	lane    lane
	closing <-chan struct{} // ends the wait for the committer
	deposed <-chan struct{} // ends the wait for raft
	release func()          // is called once the call is neither queued nor in flight
}

// control gives up when the leadership ends, so that its caller can turn to the next leader. A
// command waits for raft's word even then, since that may be definite.
func (l *leadership) control(ctx context.Context, record wire.Record) outcome {
	return l.call(ctx, record, waiting{lane: controlLane, deposed: l.ctx.Done(), release: func() {}})
}

// call appends one record, and waits for its verdict. The leadership must be ready.
func (l *leadership) call(ctx context.Context, record wire.Record, w waiting) outcome {
	s := l.server
	if !l.accepts(record) {
		w.release()
		return notAppended(wire.ErrNotEnabled)
	}
	answer := make(chan outcome, 1)
	settle := func(o outcome) {
		answer <- o
		w.release()
	}
	call := &request{
		record: record,
		done:   func(v *replica.Verdict) { settle(outcome{verdict: v}) },
		failed: func(err error) { settle(outcome{cause: err, class: ack.Classify}) },
	}
	l.inbox.addCall(w.lane, call)

	var cause error
	select {
	case o := <-answer:
		return o
	case <-ctx.Done():
		cause = ctx.Err()
	case <-w.closing:
		cause = s.errClosed()
	case <-l.ctx.Done():
		cause = context.Cause(l.ctx)
	}
	if l.inbox.withdraw(w.lane, call) {
		w.release()
		return outcome{cause: cause, class: ack.NotApplied, withdrawn: true}
	}
	select {
	case o := <-answer:
		return o
	case <-ctx.Done():
		cause = ctx.Err()
	case <-w.deposed:
		cause = context.Cause(l.ctx)
	case <-s.appender.abandoned:
		cause = errShutDown
	}
	if len(answer) > 0 {
		return <-answer
	}
	return outcome{cause: cause, class: ack.Unknown}
}

// accepts reports whether record may be written. Until a wrapped FSM is enabled, some member may lack the wrapper.
func (l *leadership) accepts(record wire.Record) bool {
	kind := l.server.cfg.Machine.Kind()
	if _, enables := record.(*wire.Settings); enables || kind.Enabled() {
		return true
	}
	_, plain := kind.Plain(record)
	return plain
}
