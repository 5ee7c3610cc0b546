package outbox

import (
	"time"
)

// An effect is stuck once its turn reaches either of these.
const (
	// StuckFailures take a handler that fails at once about 2 seconds.
	StuckFailures = 8
	// StuckTurn is how long it may be the next to be done.
	StuckTurn = 30 * time.Second
)

// Turn is how the first effect of a lane has fared under this leader.
type Turn struct {
	ID        string        `json:"id"`
	Lane      string        `json:"lane,omitempty"`
	Emitted   time.Time     `json:"emitted"`
	Lasted    time.Duration `json:"lasted_ns"` // since its turn came
	NoHandler bool          `json:"no_handler,omitempty"`
	Attempts  int           `json:"attempts"` // one more than Failures while the handler runs
	Failures  int           `json:"failures"`
	LastError string        `json:"last_error,omitempty"` // or why its report waits
}

// HasUnknownReport reports whether its last attempt failed only because the service did not know its report.
func (t *Turn) HasUnknownReport() bool { return t.LastError == errUnknownReport.Error() }

// Turn describes the effect whose turn it is in a lane, and is nil if none has had a worker yet.
// Like the next, it waits neither for the service nor for the handler.
func (o *Outbox) Turn(lane string) *Turn {
	ls := o.lanes
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.describe(ls.byName[lane])
}

// Stuck counts the named lanes whose effect is stuck, and describes the oldest of those.
func (o *Outbox) Stuck() (count int, oldest *Turn) {
	ls := o.lanes
	ls.mu.Lock()
	defer ls.mu.Unlock()
	var first *lane
	now, noHandler := ls.now(), ls.courier.cfg.Handle == nil
	for _, l := range ls.byName {
		if l.name == "" || l.effect == nil || (!noHandler && l.failures < StuckFailures && now-l.began < StuckTurn) {
			continue
		}
		if count++; first == nil || l.isWorseThan(first) {
			first = l
		}
	}
	return count, ls.describe(first)
}

// isWorseThan goes by age. But a report may be waiting for no more than a rollout, and must not hide another fault.
func (l *lane) isWorseThan(other *lane) bool {
	if waits := other.lastError == errUnknownReport.Error(); waits != (l.lastError == errUnknownReport.Error()) {
		return waits
	}
	return l.effect.Number < other.effect.Number
}

func (ls *lanes) describe(l *lane) *Turn {
	if l == nil || l.effect == nil {
		return nil
	}
	return &Turn{
		ID: l.effect.ID(), Lane: l.name, Emitted: time.Unix(0, l.effect.Emitted).UTC(), Lasted: ls.now() - l.began,
		NoHandler: ls.courier.cfg.Handle == nil, Attempts: int(l.attempts), Failures: int(l.failures), LastError: l.lastError,
	}
}
