// Package outbox carries out the effects that a service has emitted. It runs on the leader. The
// effects themselves wait in the replicated state, in lanes, until the log says that they are handled.
//
// A lane goes to the user's handler, unless it is a link's: then its effects go to another cluster,
// as commands. Effects with no lane are in the lane "".
package outbox

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// What has failed is tried again after a pause that doubles between these.
const (
	minPause = 20 * time.Millisecond
	maxPause = 10 * time.Second
)

func pauseAfter(failures int) time.Duration {
	pause := min(minPause<<min(failures-1, 16), maxPause)
	return pause/2 + rand.N(pause/2)
}

// Source is the replicated state, in which effects wait.
type Source interface {
	Progress() replica.Progress
	Restores() uint64
	Extents() []replica.Extent
	Lane(name string, after uint64, n int) replica.Lane
}

// Log is the way into the log, during one leadership.
type Log interface {
	// Finish has a record appended, unless a later one for the same lane takes its place
	// first. It does not wait. applied, which may be nil, is called once the record has applied.
	Finish(lane string, record wire.Record, applied func(*replica.Verdict))
	// Append returns when a record has applied. It is an error if that has found nothing to change.
	Append(ctx context.Context, record wire.Record) error
	// PastBacklog returns a context with which a handler's own calls do not wait for the backlog.
	PastBacklog(ctx context.Context) context.Context
}

// Outbox works during one leadership. Call Run, and Notice after each entry. It is safe for concurrent use.
type Outbox struct {
	books *books
	lanes *lanes
	links *links
}

// New returns an outbox. Run it.
func New(source Source, log Log, courier *Courier) *Outbox {
	b := &books{Source: source, Log: log}
	return &Outbox{books: b, lanes: newLanes(b, courier), links: newLinks(b, courier)}
}

// Run works until ctx ends, and returns when the handler has. It must start only when the source has
// caught up with the log, or it would run effects again that the log says are done.
func (o *Outbox) Run(ctx context.Context) {
	o.books.restores = o.books.Restores()
	o.notice(o.books.Extents()...)
	var running sync.WaitGroup
	defer running.Wait()
	for _, l := range o.links.configured {
		running.Go(func() { l.run(ctx) })
	}
	o.lanes.run(ctx)
}

// Notice is told of the lanes that an entry has changed. Entries may come in any order.
func (o *Outbox) Notice(changed []replica.Extent) {
	if plain := o.books.Progress().Plain; plain.Last > 0 {
		o.notice(plain)
	}
	o.notice(changed...)
}

// Reread is Notice for an entry of another leadership, whose figures may be from before a restore.
func (o *Outbox) Reread(changed []replica.Extent) {
	for _, e := range changed {
		o.notice(o.books.Lane(e.Lane, 0, 0).Extent)
	}
}

func (o *Outbox) notice(extents ...replica.Extent) {
	for _, e := range extents {
		if o.links.notice(e) {
			e.Floor = e.Last // the handler has nothing to do there
		}
		o.lanes.notice(e)
	}
}

// books is the state and the log, as lanes and links use them.
type books struct {
	Source
	Log
	restores uint64 // as Run found them
}

// lane shows nothing after a restore, which is about to end the leadership. It gives numbers
// out again, and to go on from the last would skip effects.
func (b *books) lane(name string, after uint64, n int) replica.Lane {
	if lane := b.Lane(name, after, n); lane.Restores == b.restores {
		return lane
	}
	return replica.Lane{}
}

// finishAndWait returns false if ctx ends before the record has applied.
func (b *books) finishAndWait(ctx context.Context, record *wire.Handled) error {
	unknown := make(chan bool, 1)
	b.Finish(record.Lane, record, func(v *replica.Verdict) { unknown <- v.UnknownReport })
	select {
	case is := <-unknown:
		if is {
			return errUnknownReport
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
