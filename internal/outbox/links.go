package outbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// links has those that this node is configured with, and those that the log has. It is safe for concurrent use.
type links struct {
	books      *books
	configured map[string]*link // is never changed

	mu     sync.Mutex
	marked map[string]replica.Extent
}

func newLinks(b *books, courier *Courier) *links {
	ls := &links{books: b, configured: map[string]*link{}, marked: map[string]replica.Extent{}}
	for lane, cfg := range courier.cfg.Links {
		ls.configured[lane] = &link{lane: lane, books: b, courier: courier, cfg: cfg, news: queue.NewBell(), hurry: queue.NewBell()}
	}
	return ls
}

// notice takes in what waits in a lane, and reports whether that is a link's.
func (ls *links) notice(e replica.Extent) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	before, l := ls.marked[e.Lane], ls.configured[e.Lane]
	switch {
	case e.Index < before.Index:
	case e.Link != nil:
		ls.marked[e.Lane] = e
	default:
		delete(ls.marked, e.Lane)
	}
	if l == nil {
		return e.Link != nil
	}
	if l.news.Ring(); e.Link != nil && before.Link != nil && e.Link.Left != before.Link.Left && e.Link.Left != e.Link.Delivered {
		l.hurry.Ring() // an operator has skipped a message
	}
	return true
}

// Links describes every link, by lane. It waits neither for the service nor for a receiver.
func (o *Outbox) Links() (all []LinkStatus) {
	ls := o.links
	lanes := slices.Collect(maps.Keys(ls.configured))
	ls.mu.Lock()
	lanes = slices.AppendSeq(lanes, maps.Keys(ls.marked))
	ls.mu.Unlock()
	slices.Sort(lanes)
	for _, lane := range slices.Compact(lanes) {
		status, _ := ls.describe(lane)
		all = append(all, status)
	}
	return all
}

// describe also returns the lane's mark, or nil.
func (ls *links) describe(lane string) (s LinkStatus, mark *wire.LinkItem) {
	ls.mu.Lock()
	e := ls.marked[lane]
	ls.mu.Unlock()
	if l := ls.configured[lane]; l != nil {
		s = l.health.read()
	} else {
		s.State = Unconfigured
	}
	s.Lane, s.State, s.Waiting = lane, cmp.Or(s.State, Connecting), e.Waiting
	switch {
	case s.State == Stopped:
		s.Problem += "; mend that, or reset the link to go on from what the receiver has now"
	case s.State == Unconfigured && e.Waiting > 0:
		s.Problem = "the leader has no such link; put it in Links on every node, or skip the lane's effects and reset the link"
	case e.Link == nil && ls.books.Progress().Versions.Format < wire.LaneFormat:
		s.Problem = wire.NeedsLaneFormat("a link").Error()
	case s.Problem == "" && e.Link != nil && e.Link.Ahead:
		s.Problem = "the receiver has had messages that a restore has undone here; the link goes on, so reconcile the two sides, and then reset it"
	}
	return s, e.Link
}

// ResetLink forgets the least that ends a link's problem. An error is ack.ErrNotApplied or ack.ErrUnknownOutcome.
func (o *Outbox) ResetLink(ctx context.Context, lane string) error {
	record, l := &wire.ResetLink{Lane: lane}, o.links.configured[lane]
	switch s, mark := o.links.describe(lane); {
	case mark == nil:
		return ack.NotApplied(fmt.Errorf("the lane %q is no link's", lane))
	case s.State == Stopped && l.health.failedWith(errOtherReceiver):
		record.How = wire.ForgetReceiver
	case s.State == Stopped:
		record.How = wire.ForgetPosition
	case s.State == Unconfigured && s.Waiting == 0:
		record.How = wire.ForgetLink
	case s.State == Unconfigured:
		return ack.NotApplied(fmt.Errorf("%d effects wait on the link %q; skip them first", s.Waiting, lane))
	case !mark.Ahead:
		return ack.NotApplied(fmt.Errorf("the link %q is %s, and has nothing to reset", lane, s.State))
	}
	err := o.books.Append(ctx, record)
	if err == nil && (record.How == wire.ForgetReceiver || record.How == wire.ForgetPosition) {
		l.health.noteReset()
		l.hurry.Ring()
	}
	return err
}
