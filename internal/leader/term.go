package leader

import (
	"context"
	"sync"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// term is one spell of leadership. When it ends its connections are closed, and
// clients send again whatever has no ack: the one way to recover.
type term struct {
	*Server
	ctx  context.Context
	end  context.CancelCauseFunc
	wake chan struct{} // tells the committer that there may be work

	mu       sync.Mutex
	conns    map[uint64]*conn // by epoch
	requests []request        // at most one for each connection or caller that waits
	renewals []*conn          // heard from since their last record
	turns    []*conn          // that have batches waiting, next to be served first
}

// request is a record with someone who wants its verdict. If the entry fails,
// done is not called; the term ends instead.
type request struct {
	record wire.Record
	done   func(*replica.Verdict)
}

func startTerm(s *Server) *term {
	t := &term{Server: s, wake: make(chan struct{}, 1), conns: map[uint64]*conn{}}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	s.running.Go(newCommitter(t).run)
	return t
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// propose appends a record, and waits for its verdict.
func (t *term) propose(ctx context.Context, record wire.Record) (*replica.Verdict, error) {
	verdict := make(chan *replica.Verdict, 1)
	t.enqueue(request{record, func(v *replica.Verdict) { verdict <- v }})
	select {
	case v := <-verdict:
		return v, nil
	case <-t.ctx.Done():
		return nil, context.Cause(t.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t *term) enqueue(r request) {
	t.mu.Lock()
	t.requests = append(t.requests, r)
	t.mu.Unlock()
	signal(t.wake)
}

// adopt makes c the connection of its session, in place of any other.
func (t *term) adopt(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.conns[c.session.Epoch]; old != nil {
		old.hangUp()
	}
	t.conns[c.session.Epoch] = c
}

// forget drops what c has queued. Its client will send that again.
func (t *term) forget(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conns[c.session.Epoch] == c {
		delete(t.conns, c.session.Epoch)
	}
	c.dropBatches()
}

// announce tells connected clients that their sessions have ended.
func (t *term) announce(endings []replica.Ending) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, ending := range endings {
		if c := t.conns[ending.Epoch]; c != nil {
			c.out.finish(&wire.Ended{Reason: ending.Reason})
		}
	}
}
