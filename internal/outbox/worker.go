package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// fetched is how many effects a worker takes at once. Each look at the state waits for the service.
	fetched = 64
	// maxErrorBytes is what is kept of a handler's error. Each lane may have one.
	maxErrorBytes = 256
	// holdPause is the time between looks at what holds a report back.
	holdPause = 100 * time.Millisecond
)

var (
	errGoexit        = errors.New("the handler has called runtime.Goexit")
	errUnknownReport = errors.New("the service does not know the command in its report, at least until the switch to its version")
)

// work handles a lane's effects in order, until one fails or another lane needs the worker.
func (ls *lanes) work(leading context.Context, l *lane) {
	defer ls.dismiss(l)
	if l.name == "" { // which is the one lane that the backlog waits for
		leading = ls.books.PastBacklog(leading)
	}
	effects, floor := ls.fetch(l)
	for _, effect := range effects {
		if settled := ls.attempt(leading, l, effect, floor); !settled {
			floor = effect.Number // it has had its report or been skipped, or else the worker goes no further
		}
		if leading.Err() != nil || !ls.mayGoOn(l, effect) {
			return
		}
	}
}

// fetch returns the next effects of a lane, and its floor in the state.
func (ls *lanes) fetch(l *lane) (_ []*wire.EffectItem, floor uint64) {
	ls.mu.Lock()
	done, last := l.done(), l.last
	ls.mu.Unlock()
	lane := ls.books.lane(l.name, done, fetched)
	if lane.Link == nil && len(lane.Effects) > 0 {
		return lane.Effects, lane.Floor
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.floor = max(l.floor, lane.Floor); lane.Link != nil || lane.Index == 0 {
		l.floor = max(l.floor, last) // it is not the handler's, or the state cannot be read any more
	}
	return nil, 0
}

func (ls *lanes) mayGoOn(l *lane, after *wire.EffectItem) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	othersWait := l.name != "" && len(ls.ready) > 0 && ls.working == ls.courier.cfg.Workers
	return after.Number <= l.done() && !othersWait
}

// attempt calls the handler once, unless the effect has been skipped. It returns true if that has
// succeeded with no report: only such an effect may be finished by the record of a later one.
func (ls *lanes) attempt(leading context.Context, l *lane, effect *wire.EffectItem, floor uint64) (settled bool) {
	ctx, cancel := context.WithCancel(leading)
	defer cancel()
	if !ls.beginTurn(l, effect, cancel) {
		return false
	}
	err := errGoexit // unless the handler returns
	defer func() {
		if err != nil && ctx.Err() == nil {
			ls.noteFailure(l, effect, err)
		}
		ls.endAttempt(l, effect, err == nil)
	}()
	var record *wire.Handled
	if record, err = ls.call(ctx, l, effect); err == nil {
		record.Floor = floor
		err = ls.record(ctx, leading, l, record)
	}
	return err == nil && record.Outcome != wire.Reported
}

func (ls *lanes) endAttempt(l *lane, effect *wire.EffectItem, succeeded bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.cancel = nil; succeeded {
		l.handled = effect.Number
	}
	if effect.Number <= l.done() {
		l.endTurn()
	}
}

// beginTurn returns false if the effect has been skipped.
func (ls *lanes) beginTurn(l *lane, effect *wire.EffectItem, cancel context.CancelFunc) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if effect.Number <= l.floor {
		return false
	}
	if l.effect == nil || l.effect.Number != effect.Number {
		l.endTurn()
		l.effect, l.began = effect, ls.now()
	}
	l.cancel = cancel
	return true
}

func (ls *lanes) call(ctx context.Context, l *lane, effect *wire.EffectItem) (*wire.Handled, error) {
	if !ls.courier.claim(ctx, l.name) {
		return nil, ctx.Err()
	}
	defer ls.courier.release(l.name)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ls.mu.Lock()
	l.attempts++
	a := NewAttempt(effect, int(l.attempts))
	ls.mu.Unlock()
	if err := ls.courier.call(ctx, a); err != nil {
		return nil, err
	}
	return a.Record(ls.books.Progress().Settings.MaxMessageBytes)
}

// record has the log say that an effect is handled. It waits only for a report: that bounds
// those in memory, and the service has each before the lane's next effect is handled.
func (ls *lanes) record(ctx, leading context.Context, l *lane, record *wire.Handled) error {
	switch {
	case record.Outcome != wire.Reported:
		ls.books.Finish(l.name, record.InFormat(ls.books.Progress().Versions.Format), nil)
	case !ls.awaitRoomForReport(ctx, l):
		return ctx.Err()
	default:
		return ls.books.finishAndWait(leading, record)
	}
	return nil
}

// awaitRoomForReport returns false if ctx ends first.
func (ls *lanes) awaitRoomForReport(ctx context.Context, l *lane) bool {
	for {
		var why string
		switch p := ls.books.Progress(); {
		case p.Versions.Format < wire.LaneFormat:
			why = wire.NeedsLaneFormat("its report").Error()
		case p.HoldsBack && l.name != "": // like offers and timers, reports could add to that without end
			why = "its report waits for the backlog of effects that have no lane"
		default:
			return true
		}
		ls.mu.Lock()
		l.lastError = why
		ls.mu.Unlock()
		select {
		case <-time.After(holdPause):
		case <-ctx.Done():
			return false
		}
	}
}

func (ls *lanes) noteFailure(l *lane, effect *wire.EffectItem, err error) {
	text := fmt.Sprint(err) // which survives a panic in the user's Error method
	ls.courier.noteFailure("an effect failed, and will be tried again", "effect", effect.ID(), "lane", l.name, "error", wire.Clip(text))
	pause := pauseFor(err, int(l.failures)+1) // only this worker changes that
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.failures++
	if text = clip(text); text != ls.lastError {
		ls.lastError = text
	}
	l.lastError, l.due = ls.lastError, ls.now()+pause
}

func clip(text string) string { return strings.Clone(text[:min(len(text), maxErrorBytes)]) }
