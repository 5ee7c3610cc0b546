package admin

import (
	"fmt"
	"time"

	"github.com/raftonce/raftonce/internal/outbox"
)

// stuckAge catches a handler that works, but is too slow for what is emitted.
const stuckAge = 5 * time.Minute

// judgeEffects adds what is wrong with the leader's effects, lanes and links.
func (r *Report) judgeEffects(view *Status) {
	before := len(r.Problems) + len(r.Warnings)
	judge := func(turn *outbox.Turn, problem string) {
		if turn.HasUnknownReport() && view.ServiceVersion > view.AgreedVersion { // the operator must go on, and so must not wait for this
			r.Warnings = append(r.Warnings, fmt.Sprintf("the report of effect %s waits for the switch to service version %d; finish the rollout", turn.ID, view.ServiceVersion))
		} else {
			r.complain("%s", problem)
		}
	}
	if problem := stuck(view.EffectTurn, view.Clock); problem != "" {
		judge(view.EffectTurn, problem)
	}
	if turn := view.StuckTurn; turn != nil {
		judge(turn, fmt.Sprintf("%d of %d lanes are stuck; the oldest is %q, whose %s", view.StuckLanes, view.Lanes, turn.Lane, stuck(turn, view.Clock)))
	}
	explained := len(r.Problems)+len(r.Warnings) > before
	before = len(r.Problems)
	for _, link := range view.Links {
		if link.Problem != "" {
			r.complain("link %q, with %d waiting: %q", link.Lane, link.Waiting, link.Problem)
		}
		if link.ServiceErrors > 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("link %q: the receiver's service has answered %d messages with an error, the last with %q",
				link.Lane, link.ServiceErrors, link.LastServiceError))
		}
	}
	if age := view.Clock.Sub(view.OldestEffect); !explained && len(r.Problems) == before && view.Lanes > 0 && age >= stuckAge {
		r.complain("an effect has waited for %v; see `raftonce effects list`, and make the handler faster, raise EffectWorkers, or emit less", age.Round(time.Second))
	}
}

// stuck describes what holds up a lane, or is empty if that is moving. The
// handler's error is quoted, as it may hold anything that the other side sent.
func stuck(e *outbox.Turn, now time.Time) string {
	if e == nil {
		return ""
	}
	age := max(now.Sub(e.Emitted), e.Lasted) // the log's time may be ahead of the clock
	skip := fmt.Sprintf("give up on it with `raftonce effects skip %s`", e.ID)
	var why, wayOut string
	switch {
	case e.NoHandler:
		why, wayOut = "the leader has no handler", "set Config.Effects on every node, or "+skip
	case e.Lasted >= outbox.StuckTurn && e.Attempts == 0:
		why, wayOut = "the handler has not returned from an earlier term", "run `raftonce transfer`, or restart the leader"
	case e.Lasted >= outbox.StuckTurn && e.Failures == 0 && e.LastError != "":
		why, wayOut = e.LastError, "mend that, or "+skip
	case e.Lasted >= outbox.StuckTurn && e.Failures == 0:
		why = fmt.Sprintf("it has been in its handler for %v", e.Lasted.Round(time.Second))
		wayOut = "mend the other side, or " + skip + "; if the handler ignores its context, restart the leader"
	case e.Lasted >= outbox.StuckTurn || e.Failures >= outbox.StuckFailures:
		why, wayOut = "it keeps failing", "mend the other side, or "+skip
	case age >= stuckAge:
		why, wayOut = "it has waited long for its turn", "make the handler faster, or emit less, unless the backlog is shrinking"
	default:
		return ""
	}
	facts := fmt.Sprintf("age %v, attempts %d", age.Round(time.Second), e.Attempts)
	if e.Failures > 0 && !e.NoHandler {
		facts += fmt.Sprintf(", last error %q", e.LastError)
	}
	return fmt.Sprintf("effect %s is stuck (%s): %s; %s", e.ID, facts, why, wayOut)
}
