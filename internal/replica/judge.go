package replica

import (
	"log/slog"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// maxDeliveries bounds the offers, and the timers, that one entry delivers. It
// decides at which entry a service sees them, so it is part of the log's format.
const maxDeliveries = 4096

// judge applies entries to the state, and gives each record its verdict.
type judge struct {
	state      *state
	log        *slog.Logger
	pulse      *health.Pulse // beats for each call of the user's code
	divergence divergence
	undone     undone
	trace      func(Trace) // or nil

	// These belong to the entry being applied.
	runner   runner
	result   *Result
	wall     int64
	call     Invocation
	commands [][]byte // of one batch; only its array outlasts that
	// The replies of one batch share memory, since its session's window frees them together.
	replies queue.Slab
}

func (j *judge) apply(index uint64, e *wire.Entry, user runner) *Result {
	s, result := j.state, &Result{Verdicts: make([]Verdict, len(e.Records))}
	j.runner, j.result = user, result
	defer func() { j.runner, j.result = nil, nil }()

	j.divergence.compare(e.Mark, j.log)
	j.undone.applying(index)
	if j.wall = e.Wall; s.Versions.Format >= wire.LaneFormat && s.hasGoneBack(e) {
		s.branch(index, e.Wall) // first, since what the entry delivers may emit
	}
	// Lifetimes run on Clock, which only the steps move. So neither an outage nor a
	// wall clock that jumps ends any.
	s.Index, s.Clock, s.Now = index, s.Clock+e.Step, user.now(s.Now, e)
	s.mailboxes.collect(e.Records, s.sessions)
	if !s.holdsDeliveries() {
		due := s.timers.takeDue(s.Now)
		j.deliverOffers()
		j.fire(due)
	}
	for i, record := range e.Records {
		j.applyRecord(record, &result.Verdicts[i])
	}
	for i, changed := range result.Lanes {
		result.Lanes[i] = s.extent(changed.Lane)
	}
	j.divergence.add(wire.Mark{Index: index, Hash: s.Hash})
	return result
}

func (j *judge) applyRecord(record wire.Record, v *Verdict) {
	s := j.state
	switch r := record.(type) {
	case *wire.Submit:
		j.submit(r, v)
	case *wire.Direct:
		v.Decision = j.decide(Origin{Kind: FromNode}, &r.Command)
	case *wire.Open:
		j.open(r, v)
	case *wire.Resume:
		j.resume(r, v)
	case *wire.Close:
		j.close(r, v)
	case *wire.Evict:
		j.evict(r, v)
	case *wire.Tick:
		j.expire()
		s.keys.Expire(s.Clock)
	case *wire.Finished:
		s.finishEffects(r.Through)
	case *wire.Handled:
		j.handled(r, v)
	case *wire.Lanes:
		j.adoptLanes(r)
	case *wire.Bind:
		j.bind(r)
	case *wire.ResetLink:
		j.resetLink(r, v)
	case *wire.Settings:
		j.adopt(*r)
	case *wire.Versions:
		j.raise(*r)
	case *wire.Restore:
		j.endAllAfterRestore()
	}
}

func (j *judge) adopt(settings wire.Settings) {
	restored := j.state.isFromBackup(&settings)
	if j.state.Settings = settings; restored {
		j.endAllAfterRestore()
	}
}

// isFromBackup reports whether a leader's settings are of another cluster, which was then made from this one's backup.
func (s *state) isFromBackup(leaders *wire.Settings) bool {
	var none [16]byte
	return s.Settings.Cluster != none && leaders.Cluster != none && s.Settings.Cluster != leaders.Cluster
}

// hasGoneBack reports whether an entry shows that the state was restored: by a record, or by
// its leader having seen a later state, if it was on its way meanwhile.
func (s *state) hasGoneBack(e *wire.Entry) bool {
	return e.Mark.Index > s.Index || slices.ContainsFunc(e.Records, func(record wire.Record) bool {
		settings, isSettings := record.(*wire.Settings)
		_, isRestore := record.(*wire.Restore)
		return isRestore || (isSettings && s.isFromBackup(settings))
	})
}

// branch sets the effects from now on apart from those that a restore has undone. One with no lane has no era, and only
// its time tells it from another of its number. While the log's time is ahead of the clock, that could come out the same.
func (s *state) branch(index uint64, wall int64) {
	s.lanes.Era = 0
	s.Now += int64(draw(nil, index, uint64(wall)) % uint64(time.Millisecond))
}

// deliverOffers starts every entry. An offer waits in the replicated state and
// leaves it here, so no leader ever has to know what its predecessor sent.
// Those made meanwhile wait for the next entry: two services that answer each
// other for ever cannot stop the cluster.
func (j *judge) deliverOffers() {
	for range min(len(j.state.offers.waiting), maxDeliveries) {
		offer := j.state.offers.pop()
		j.run(Origin{Kind: FromService, Service: offer.Service}, offer.Body)
	}
}

func (j *judge) fire(due []*timer) {
	for _, timer := range due {
		if j.state.timers.removeDue(timer) {
			j.run(Origin{Kind: FromTimer, Service: timer.Owner.Service(), Timer: timer.Key}, timer.Body)
		}
	}
	if len(due) > 0 && len(j.state.timers.byKey) == 0 {
		j.state.timers = timers{changed: j.state.timers.changed} // a map never shrinks
	}
}

func (j *judge) invoke(origin Origin) *Invocation {
	j.call = Invocation{state: j.state, result: j.result, trace: j.trace, wall: j.wall, origin: origin, owner: wire.Outermost}
	return &j.call
}

// run is the one place where the user's state machine is given a command, an offer or a timer.
func (j *judge) run(origin Origin, body []byte) Decision {
	call, before := j.invoke(origin), j.state.Hash
	call.message, call.open = body, true
	reply, response := j.runner.run(call, body)
	call.message, call.open = nil, false
	j.pulse.Beat()
	if call.dropped != nil {
		reply = wire.ReplyBecause(wire.FailedTooLarge, call.dropped)
	}
	if j.state.Hash != before { // it has emitted, whatever it says
		reply.Untouched = false
	}
	encoded := reply.Append(j.replies.Take(reply.Room()))
	j.state.mixReply(&reply, encoded)
	j.divergence.noteRun(origin, body)
	if reply.Status != wire.OK && !origin.hasCaller() {
		j.reportUnheard(origin.String(), string(reply.Body))
	}
	return Decision{Reply: encoded, Index: j.state.Index, Response: response, untouched: reply.Untouched}
}

// noteUnheard follows a call of the service that has no reply.
func (j *judge) noteUnheard(call *Invocation, origin string) {
	if j.pulse.Beat(); call.dropped != nil {
		j.reportUnheard(origin, call.dropped.Error())
	}
}

func (j *judge) reportUnheard(origin, failure string) {
	j.state.Failures++
	j.log.Warn("the service had an error that no caller will see", "index", j.state.Index, "origin", origin, "error", failure)
}
