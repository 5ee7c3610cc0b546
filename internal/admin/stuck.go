package admin

import (
	"fmt"
	"time"

	"github.com/raftonce/raftonce/internal/outbox"
)

// The oldest effect is stuck once it reaches any of these.
const (
	// stuckFailures take a handler that fails at once about 2 seconds.
	stuckFailures = 8
	// stuckTurn is how long it may be the next to be done.
	stuckTurn = 30 * time.Second
	// stuckAge catches a handler that works, but is too slow for what is emitted.
	stuckAge = 5 * time.Minute
)

// stuck describes what holds up the effects, or is empty if they are moving. The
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
	case e.Lasted >= stuckTurn && e.Attempts == 0:
		why, wayOut = "the handler has not returned from an earlier term", "run `raftonce transfer`, or restart the leader"
	case e.Lasted >= stuckTurn && e.Failures == 0:
		why = fmt.Sprintf("it has been in its handler for %v", e.Lasted.Round(time.Second))
		wayOut = "mend the other side, or " + skip + "; if the handler ignores its context, restart the leader"
	case e.Lasted >= stuckTurn || e.Failures >= stuckFailures:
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
