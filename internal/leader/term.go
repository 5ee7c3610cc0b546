package leader

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/raftonce/raftonce/internal/bell"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// term is one spell of leadership. When it ends its connections are closed, and
// clients send again whatever has no ack: the one way to recover.
type term struct {
	*Server
	ctx      context.Context
	end      context.CancelCauseFunc
	wake     bell.Bell     // tells the committer that there may be work
	ready    chan struct{} // closed when the machine has caught up with the log
	spell    *spell
	settings wire.Settings // the server's, with the cluster's incarnation
	landed   atomic.Bool   // an append has worked
	outbox   outbox
	members  members

	mu       sync.Mutex
	conns    map[uint64]*conn // by epoch
	requests []request        // at most one for each connection or caller that waits
	renewals []*conn          // heard from since their last record
	calls    []*call          // from this process; see maxCalls
	turns    []*conn          // that have batches waiting, next to be served first
	urgent   bool             // a query waits for one of the renewals
	finished uint64           // effects through this number have succeeded, and no entry says so yet
}

// request is a record with someone who wants its verdict. Either
// function may be nil.
type request struct {
	record wire.Record
	done   func(*replica.Verdict)
	failed func(error) // called in place of done
}

func startTerm(s *Server, sp *spell) *term {
	t := &term{Server: s, spell: sp, settings: s.Settings, wake: bell.New(), ready: make(chan struct{}), conns: map[uint64]*conn{}}
	t.settings.Cluster = s.Cluster.Incarnation()
	t.outbox.wake, t.members.changed = bell.New(), bell.New()
	t.ctx, t.end = context.WithCancelCause(context.Background())
	s.running.Go(newCommitter(t).run)
	s.running.Go(t.watchMembers)
	return t
}

// propose appends a record, and waits for its verdict.
func (t *term) propose(ctx context.Context, record wire.Record) (*replica.Verdict, error) {
	select {
	case <-t.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !t.Machine.Enabled() {
		return &replica.Verdict{Ended: wire.NotEnabled}, nil
	}
	verdict := make(chan *replica.Verdict, 1)
	t.enqueue(request{record: record, done: func(v *replica.Verdict) { verdict <- v }})
	select {
	case v := <-verdict:
		return v, nil
	case <-t.ctx.Done():
		return nil, context.Cause(t.ctx)
	case <-ctx.Done():
		t.mu.Lock()
		defer t.mu.Unlock()
		// Or clients that keep trying while the service hangs would fill the queue.
		t.requests = slices.DeleteFunc(t.requests, func(r request) bool { return r.record == record })
		return nil, ctx.Err()
	}
}

func (t *term) enqueue(r request) {
	t.mu.Lock()
	t.requests = append(t.requests, r)
	t.mu.Unlock()
	t.wake.Ring()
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
	// While a backlog stops admission, nothing else would take it out.
	if c.hasTurn {
		c.hasTurn = false
		t.turns = slices.DeleteFunc(t.turns, func(other *conn) bool { return other == c })
	}
}

// announce tells those whom an entry concerns, beyond the senders of its records.
func (t *term) announce(result *replica.Result) {
	if p := t.Machine.Progress(); p.Effects > 0 || p.EffectFloor > 0 {
		t.outbox.cancelThrough(p.EffectFloor)
		t.outbox.wake.Ring()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, epoch := range result.Mail {
		if c := t.conns[epoch]; c != nil {
			c.feed.mail = true
			c.rouseFeed()
		}
	}
	for _, ending := range result.Ended {
		if c := t.conns[ending.Epoch]; c != nil {
			c.out.finish(&wire.Ended{Reason: ending.Reason})
		}
	}
}
