package leader

import (
	"context"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// entriesInFlight bounds the committer's entries that have not applied. While they are out,
// work piles up for the next: that is all the batching there is, so an idle leader appends at once.
const entriesInFlight = 4

// longestSleep bounds how late an idle leader finds that the last member has been upgraded.
const longestSleep = time.Second

// committer is the one goroutine of a leadership that builds entries.
type committer struct {
	leadership *leadership
	term       *ledTerm
	cfg        *Config
	inbox      *inbox
	appender   *appender
	drafts     *drafts
	clock      *clock

	slots chan struct{} // holds a token for each entry in flight, and for the one being built
}

func newCommitter(l *leadership, term *ledTerm) *committer {
	return &committer{
		leadership: l, term: term, cfg: &l.server.cfg, inbox: l.inbox, appender: l.server.appender, drafts: l.drafts, clock: l.drafts.clock,
		slots: make(chan struct{}, entriesInFlight),
	}
}

// catchUp waits for the machine, which may lag behind the log that this node was elected
// with. Then it puts any restore in the log, so that every session is told of it.
func (c *committer) catchUp() error {
	if err := c.appender.wait(c.cfg.Raft.Barrier(0)); err != nil {
		return err
	}
	if c.cfg.isShutDown() {
		return errShutDown
	}
	c.leadership.appended.Store(true)
	restores := c.cfg.Machine.Restores()
	if (c.drafts.wasRestored() || c.cfg.Machine.Undone() || c.wasRecovered()) && c.cfg.Machine.Kind().Enabled() {
		c.leadership.complete(c.drafts.appendAlone(context.Background(), &request{record: &wire.Restore{}}))
	}
	if err := context.Cause(c.leadership.ctx); err != nil {
		return err
	}
	c.term.restores.Store(restores)
	c.warnOfSkew()
	return nil
}

// wasRecovered reports whether no entry of ours has followed a recovery.
func (c *committer) wasRecovered() bool {
	index := c.cfg.Machine.Progress().Index
	return index != 0 && index <= c.cfg.Recovered
}

func (c *committer) warnOfSkew() {
	const tolerated = 5 * time.Second
	if ahead := time.Unix(0, c.cfg.Machine.Progress().Now).Sub(c.cfg.WallClock()); ahead > tolerated {
		c.cfg.Log.Warn("the log's time is ahead of this node's clock; one of the leaders had a wrong clock", "by", ahead)
	}
}

// run appends entries until the leadership ends or the server closes.
func (c *committer) run() {
	inFlight := make(chan appended, entriesInFlight)
	c.leadership.server.running.Go(func() { c.completeInOrder(inFlight) })
	defer close(inFlight)
	defer c.recordFinishedEffects()

	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for c.takeSlot() {
		d := c.awaitDraft(alarm)
		if d == nil {
			return
		}
		inFlight <- c.drafts.append(context.Background(), d)
	}
}

func (c *committer) completeInOrder(inFlight <-chan appended) {
	defer c.leadership.end(errLeadershipOver)
	for e := range inFlight {
		c.leadership.complete(e)
		<-c.slots
		c.inbox.wake.Ring() // only now can it be found idle
	}
}

// takeSlot returns false if no more should be appended.
func (c *committer) takeSlot() bool {
	leading, closing := c.leadership.ctx, c.appender.closing
	select {
	case c.slots <- struct{}{}:
	case <-leading.Done():
	case <-closing.Done():
	}
	return leading.Err() == nil && closing.Err() == nil
}

// noneInFlight reports whether the committer's own slot is the only one taken.
func (c *committer) noneInFlight() bool { return len(c.slots) == 1 }

// awaitDraft returns the next entry, or nil if no more should be appended.
func (c *committer) awaitDraft(alarm *time.Timer) *draft {
	for !c.drafts.wasRestored() {
		if d := c.gather(); d != nil {
			return d
		}
		alarm.Reset(min(c.clock.untilAlarm(c.cfg.Machine.Progress(), c.noneInFlight()), longestSleep))
		select {
		case <-c.inbox.wake:
		case <-alarm.C:
		case <-c.cfg.Machine.Restoring():
		case <-c.leadership.ctx.Done():
			return nil
		case <-c.appender.closing.Done():
			return nil
		}
	}
	c.leadership.end(errLeadershipOver) // what it knows is of the state before the restore
	return nil
}

// gather returns the next entry, or nil if nothing calls for one.
func (c *committer) gather() *draft {
	idle := c.noneInFlight() // asked first, so that progress includes all that has completed
	progress := c.cfg.Machine.Progress()
	backlogHasRoom := progress.Backlog < c.drafts.settings.MaxBacklogBytes
	tick := c.clock.untilTick(progress) <= 0
	// An entry in flight delivers offers and timers too; only the last one out needs a successor.
	due := idle && (c.clock.untilDue(progress) == 0 || c.drafts.hasNews(progress))
	if !tick && !due && !c.inbox.hasWork(backlogHasRoom) {
		return nil
	}

	d := c.drafts.start(progress)
	preamble := len(d.requests)
	c.inbox.takeFinished(d)
	renewedAll := c.inbox.takeControl(d)
	if backlogHasRoom { // commands go last, so that no load of them keeps a session from being renewed
		c.inbox.takeCommands(d, func(call *request) { c.place(call, d) })
	}
	if tick && renewedAll {
		c.clock.noteTick()
		// A key that is on its way may run only after much of the rest has passed.
		d.rests = len(d.requests) == 0 && mayRest(progress) && !c.appender.pulse.Active()
		d.add(&request{record: &wire.Tick{}})
	}
	if len(d.requests) == preamble && !due {
		return nil // all that waited was withdrawn, or has an entry of its own
	}
	return d
}

// place puts a call of the command lane into d, if commands can share an entry. If not, the
// call gets an entry and a goroutine of its own: calls have no order, and raft shares
// an fsync only among entries that wait at the same time.
func (c *committer) place(call *request, d *draft) {
	kind, running := c.cfg.Machine.Kind(), &c.leadership.server.running
	if kind.Traits().EntryCommands > 1 {
		d.add(call)
	} else if plain, ok := kind.Plain(call.record); ok {
		running.Go(func() { _, _ = c.appender.complete(c.appender.appendPlain(context.Background(), plain, call)) })
	} else {
		running.Go(func() { c.leadership.complete(c.drafts.appendAlone(context.Background(), call)) })
	}
}

// recordFinishedEffects appends last entries, so that an orderly shutdown does not make the
// next leader run effects again that have succeeded.
func (c *committer) recordFinishedEffects() {
	for c.leadership.ctx.Err() == nil {
		d := c.drafts.start(c.cfg.Machine.Progress())
		if !c.inbox.takeFinished(d) {
			return
		}
		c.leadership.complete(c.drafts.append(context.Background(), d))
	}
}
