package leader

import (
	"context"
	"errors"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// This file joins a leadership to its outbox.

// handlerOf is the key under which a handler's context has its leadership, if its effect has no lane.
type handlerOf struct{ server *Server }

func (l *leadership) runOutbox() {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	defer context.AfterFunc(l.server.closing, cancel)()
	l.outbox.Run(ctx)
}

// outboxLog is a leadership as its outbox writes to it.
type outboxLog struct{ l *leadership }

func (o outboxLog) Finish(lane string, record wire.Record, applied func(*replica.Verdict)) {
	o.l.inbox.finish(lane, &request{record: record, done: applied})
}

func (o outboxLog) Append(ctx context.Context, record wire.Record) error {
	verdict, err := o.l.control(ctx, record).result()
	if err == nil && verdict.NotFound {
		return ack.NotApplied(errors.New("the link has changed meanwhile"))
	}
	return err
}

func (o outboxLog) PastBacklog(ctx context.Context) context.Context {
	return context.WithValue(ctx, handlerOf{o.l.server}, o.l)
}

// noticeLanes tells the outbox of an entry that has applied. One that raft took late may
// follow the start of the next leadership, whose outbox would never hear of it.
func (l *leadership) noticeLanes(changed []replica.Extent) {
	if l.outbox.Notice(changed); l.ctx.Err() == nil {
		return
	}
	if next, _ := l.server.leadership(); next != nil && next != l {
		next.outbox.Reread(changed)
	}
}

// Outbox returns that of the leadership, or nil if this node does not serve as the leader.
func (s *Server) Outbox() *outbox.Outbox {
	if l, _ := s.leadership(); l != nil && l.isServing() {
		return l.outbox
	}
	return nil
}

// EffectFailures counts the attempts that have failed on this node.
func (s *Server) EffectFailures() uint64 { return s.courier.Failures() }

// ResetLink is an operator's order. An error is ack.ErrNotApplied or ack.ErrUnknownOutcome.
func (s *Server) ResetLink(ctx context.Context, lane string) error {
	l, err := s.awaitServing(ctx)
	if err != nil {
		return ack.NotApplied(err)
	}
	return l.outbox.ResetLink(ctx, lane)
}
