package outbox

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// lanes decides which lanes have a worker. Only those have a goroutine. It is safe for concurrent use.
type lanes struct {
	books   *books
	courier *Courier
	wake    queue.Bell
	start   time.Time // a lane's times count from this, which makes them small

	mu        sync.Mutex
	byName    map[string]*lane
	ready     []*lane // in the order in which they became so, but for the lane ""
	paused    queue.Heap[*lane]
	working   int    // named lanes
	lastError string // of any lane; in an outage, thousands share this one copy
}

// lane is what this leadership knows of one. It is forgotten once nothing waits there.
type lane struct {
	name        string
	floor, last uint64 // as in replica.Extent
	handled     uint64 // the last that has succeeded here, which the log may not say yet
	stage       stage

	// These are of the effect whose turn it is.
	effect    *wire.EffectItem   // nil before its first attempt
	cancel    context.CancelFunc // of the attempt that is under way, or nil
	began     time.Duration
	attempts  int32
	failures  int32
	lastError string
	due       time.Duration // of the next attempt
	place     int           // among the paused
}

type stage uint8

const (
	idle stage = iota
	ready
	working
	paused
)

func (l *lane) Before(other *lane) bool { return l.due < other.due }
func (l *lane) Place() *int             { return &l.place }

// done is the number through which no effect needs the handler.
func (l *lane) done() uint64 { return max(l.floor, l.handled) }

func (l *lane) endTurn() { l.effect, l.attempts, l.failures, l.lastError, l.due = nil, 0, 0, "", 0 }

func newLanes(b *books, courier *Courier) *lanes {
	return &lanes{books: b, courier: courier, wake: queue.NewBell(), start: time.Now(), byName: map[string]*lane{}}
}

func (ls *lanes) now() time.Duration { return time.Since(ls.start) }

// notice takes in what waits in a lane. If an operator has skipped the effect whose turn it is, that turn ends.
func (ls *lanes) notice(e replica.Extent) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byName[e.Lane]
	if l == nil {
		if e.Last <= e.Floor {
			return
		}
		l = &lane{name: e.Lane}
		ls.byName[e.Lane] = l
	}
	l.floor, l.last = max(l.floor, e.Floor), max(l.last, e.Last)
	switch skipped := l.effect != nil && l.effect.Number <= l.floor; {
	case skipped && l.cancel != nil:
		l.cancel()
	case skipped && l.stage == ready:
		l.endTurn()
	case l.stage == idle, skipped && l.stage == paused:
		ls.paused.Remove(l)
		ls.file(l)
	}
}

// file puts a lane that has no worker where it belongs. It needs ls.mu.
func (ls *lanes) file(l *lane) {
	if l.effect != nil && l.effect.Number <= l.done() {
		l.endTurn()
	}
	switch {
	case l.last <= l.floor:
		if l.stage = idle; l.handled <= l.floor {
			ls.forget(l)
		}
		return
	case l.last <= l.handled:
		l.stage = idle
		return
	case l.due > ls.now():
		l.stage = paused
		ls.paused.Put(l)
	case l.name == "":
		l.stage = ready
	default:
		l.stage, ls.ready = ready, append(ls.ready, l)
	}
	ls.wake.Ring()
}

func (ls *lanes) forget(l *lane) {
	if delete(ls.byName, l.name); len(ls.byName) == 0 {
		ls.byName = map[string]*lane{} // a map never shrinks
	}
}

// run gives lanes their workers until ctx ends, and then waits for those.
func (ls *lanes) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	alarm := time.NewTimer(math.MaxInt64)
	defer alarm.Stop()
	for ctx.Err() == nil {
		alarm.Reset(ls.assign(func(l *lane) {
			workers.Go(func() { ls.work(ctx, l) })
		}))
		select {
		case <-ls.wake:
		case <-alarm.C:
		case <-ctx.Done():
		}
	}
}

// assign starts as many workers as it may, and returns the time until a pause ends.
func (ls *lanes) assign(start func(*lane)) time.Duration {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now := ls.now()
	for len(ls.paused) > 0 && ls.paused[0].due <= now {
		ls.file(ls.paused.Take())
	}
	// The lane "" has a worker of its own, since commands wait when it falls behind.
	if plain := ls.byName[""]; plain != nil && plain.stage == ready {
		plain.stage = working
		start(plain)
	}
	for len(ls.ready) > 0 && ls.working < ls.courier.cfg.Workers {
		l := queue.Pop(&ls.ready)
		l.stage = working
		ls.working++
		start(l)
	}
	if len(ls.paused) == 0 {
		return math.MaxInt64
	}
	return ls.paused[0].due - now
}

// dismiss takes a lane's worker away.
func (ls *lanes) dismiss(l *lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.name != "" {
		ls.working--
	}
	if ls.file(l); len(ls.ready) > 0 {
		ls.wake.Ring()
	}
}
