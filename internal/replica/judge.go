package replica

import (
	"log/slog"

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

	// These belong to the entry being applied.
	runner   runner
	result   *Result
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
	case *wire.Settings:
		j.adopt(*r)
	case *wire.Versions:
		s.Versions = wire.Versions{Format: max(s.Versions.Format, r.Format), Service: max(s.Versions.Service, r.Service)}
	case *wire.Restore:
		j.endAllAfterRestore()
	}
}

// adopt applies a leader's settings. Those of another cluster mean that this one
// was made from its backup.
func (j *judge) adopt(settings wire.Settings) {
	var none [16]byte
	before := j.state.Settings.Cluster
	j.state.Settings = settings
	if before != none && settings.Cluster != none && before != settings.Cluster {
		j.endAllAfterRestore()
	}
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
	j.call = Invocation{state: j.state, result: j.result, origin: origin, owner: wire.Outermost}
	return &j.call
}

// run is the one place where the user's state machine is given a command, an offer or a timer.
func (j *judge) run(origin Origin, body []byte) Decision {
	call := j.invoke(origin)
	call.message, call.open = body, true
	reply, response := j.runner.run(call, body)
	call.message, call.open = nil, false
	j.pulse.Beat()
	if call.dropped != nil {
		reply = wire.ReplyBecause(wire.FailedTooLarge, call.dropped)
	}
	encoded := reply.Append(j.replies.Take(reply.Room()))
	j.state.mix(hashReply, encoded)
	if reply.Status != wire.OK && !origin.hasCaller() {
		j.reportUnheard(origin.Kind.String(), string(reply.Body))
	}
	return Decision{Reply: encoded, Index: j.state.Index, Response: response}
}

func (j *judge) reportUnheard(origin, failure string) {
	j.state.Failures++
	j.log.Warn("the service had an error that no caller will see", "index", j.state.Index, "origin", origin, "error", failure)
}
