package leader

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

var (
	errLeadershipOver = fmt.Errorf("this node has stopped leading: %w", raft.ErrNotLeader)
	errShutDown       = fmt.Errorf("%w: %w", wire.ErrClosed, raft.ErrRaftShutdown)
)

// leadership is a time during which this node leads, and every append works. All that the
// leader knows lives here, and is dropped with it. Its connections are then closed, and
// clients send again whatever has no ack: the one way to recover.
type leadership struct {
	server    *Server
	term      uint64
	ctx       context.Context
	end       context.CancelCauseFunc
	ready     chan struct{} // closed when the machine has caught up with the log
	wanted    queue.Bell    // rings when someone waits for that
	dormant   atomic.Bool   // nobody has, and it has no need to know
	inherited uint64        // the last entry of the log that it began with
	appended  atomic.Bool   // an append has worked

	inbox   *inbox
	drafts  *drafts
	clients *clients
	outbox  *outbox.Outbox
}

func startLeadership(s *Server, term *ledTerm) *leadership {
	l := &leadership{
		server:    s,
		term:      term.number,
		inherited: s.cfg.Raft.LastIndex(),
		ready:     make(chan struct{}),
		wanted:    queue.NewBell(),
		inbox:     newInbox(),
		clients:   newClients(s.cfg.Cluster),
	}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.drafts, l.outbox = newDrafts(l.ctx, s, term), outbox.New(s.cfg.Machine, outboxLog{l}, s.courier)
	c := newCommitter(l, term)
	l.dormant.Store(!s.cfg.Machine.Kind().Enabled())
	s.setLeadership(l)
	s.running.Go(func() {
		err := l.awaitNeed()
		if err == nil {
			err = c.catchUp()
		}
		if err != nil {
			l.end(err)
			return
		}
		close(l.ready)
		s.running.Go(l.runOutbox)
		c.run()
	})
	s.running.Go(func() { l.clients.watchMembers(l.ctx) })
	return l
}

// awaitNeed keeps a program's log just as it would be without us, for as long as nothing of ours is used.
func (l *leadership) awaitNeed() error {
	if !l.dormant.Load() {
		return nil
	}
	defer l.dormant.Store(false)
	select {
	case <-l.wanted:
	case <-l.server.cfg.Machine.InUse():
	case <-l.server.closing.Done():
		return l.server.errClosed()
	case <-l.ctx.Done():
	}
	return context.Cause(l.ctx)
}

// want returns ready, and sees to it that that is closed in time.
func (l *leadership) want() <-chan struct{} {
	if l.dormant.Load() {
		l.wanted.Ring()
	}
	return l.ready
}

func (l *leadership) isServing() bool {
	select {
	case <-l.ready:
		return l.ctx.Err() == nil
	default:
		return false
	}
}

// complete waits for an entry, and tells all whom it concerns. If it fails, the leadership
// ends, unless its caller only did not wait for raft to take it.
func (l *leadership) complete(e appended) {
	switch result, err := l.server.appender.complete(e); {
	case err == nil:
		l.noticeLanes(result.Lanes)
		l.clients.announce(result)
		l.inbox.wake.Ring() // the entry may have left offers to deliver, or a key that needs ticks
	case !errors.Is(err, raft.ErrEnqueueTimeout):
		l.end(err)
	}
}
