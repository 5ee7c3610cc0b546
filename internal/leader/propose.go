package leader

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// Propose gives raft an entry with one command, on the caller's goroutine, as raft.Apply does.
func (s *Server) Propose(cmd wire.Command, timeout time.Duration) raft.ApplyFuture {
	ctx := context.Background()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	p := &proposal{server: s, keyed: len(cmd.Key) > 0, done: make(chan struct{})}
	record := &wire.Direct{Command: cmd}
	if !s.enter() {
		return failedFuture{inRaftsWords(s.errClosed(), ack.NotApplied)}
	}
	complete, err := s.propose(ctx, record, &request{record: record, done: p.succeed, failed: p.fail})
	if err != nil {
		s.running.Done()
		return failedFuture{inRaftsWords(err, ack.NotApplied)}
	}
	// The caller need not ask for the outcome, and clients may be waiting for what the entry emits.
	go func() {
		defer s.running.Done()
		defer s.freeSlot()
		complete()
	}()
	return p
}

// Refuse returns the future of a command that is not even proposed.
func Refuse(why error) raft.ApplyFuture { return failedFuture{ack.NotApplied(why)} }

// propose holds a slot unless it fails.
func (s *Server) propose(ctx context.Context, record *wire.Direct, call *request) (complete func(), err error) {
	plain, isPlain := s.cfg.Machine.Kind().Plain(record)
	var l *leadership
	// What raft.Apply would have taken goes to raft at once, and whatever its size.
	if !isPlain || s.cfg.Check != nil {
		if l, err = s.awaitRoom(ctx); err != nil {
			return nil, err
		}
	}
	validator := s.validator
	if isPlain {
		validator.maxBytes = len(plain.Data)
	} else if !l.accepts(record) {
		return nil, wire.ErrNotEnabled
	}
	if err := refusal(validator.command(&record.Command)); err != nil {
		return nil, err
	}
	if err := s.takeSlot(ctx); err != nil {
		return nil, err
	}
	if isPlain {
		e := s.appender.appendPlain(ctx, plain, call)
		return func() { _, _ = s.appender.complete(e) }, nil
	}
	e := l.drafts.appendAlone(ctx, call)
	return func() { l.complete(e) }, nil
}

// awaitRoom is awaitServing, and then waits while the backlog is full.
func (s *Server) awaitRoom(ctx context.Context) (*leadership, error) {
	l, err := s.awaitServing(ctx)
	if err != nil || s.cfg.Machine.Progress().Backlog < s.cfg.Settings.MaxBacklogBytes {
		return l, err
	}
	if o := s.command(ctx, &wire.Finished{}); o.cause != nil { // which changes nothing, and waits its turn as commands do
		return nil, o.cause
	}
	return s.awaitServing(ctx)
}

// inRaftsWords returns the very error that raft has for a cause, since programs compare
// those with ==. Any other cause gets its class, even if it wraps one of raft's.
func inRaftsWords(cause error, class func(error) error) error {
	//nolint:errorlint // What a service's error wraps says nothing of this call.
	switch cause {
	case raft.ErrNotLeader, raft.ErrLeadershipLost, raft.ErrLeadershipTransferInProgress,
		raft.ErrEnqueueTimeout, raft.ErrAbortedByRestore, raft.ErrRaftShutdown:
		return cause
	case errLeadershipOver:
		return raft.ErrNotLeader
	case errShutDown:
		return raft.ErrRaftShutdown
	case context.DeadlineExceeded: // the proposal's own, which bounds only the wait for raft to take it
		return raft.ErrEnqueueTimeout
	}
	return class(cause)
}

// proposal is the future of a command that raft has been given.
type proposal struct {
	server *Server
	keyed  bool
	done   chan struct{}

	// These are set before done is closed.
	index    uint64
	response any
	err      error
}

func (p *proposal) succeed(v *replica.Verdict) {
	p.index = v.Index
	p.response, p.err = p.server.responseTo(v, p.keyed)
	close(p.done)
}

func (p *proposal) fail(cause error) {
	p.err = inRaftsWords(cause, ack.Unknown)
	close(p.done)
}

func (p *proposal) Error() error {
	<-p.done
	return p.err
}

func (p *proposal) Index() uint64 {
	<-p.done
	return p.index
}

func (p *proposal) Response() any {
	<-p.done
	return p.response
}
