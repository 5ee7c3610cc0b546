package solo

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// collected is the effects that a test has been given.
type collected struct {
	waiting    []*outbox.Attempt // the log does not say yet that they are handled
	unreported []*outbox.Attempt // it does, and they had no report then
	misuse     error
}

// takeMisuse returns why a report has not reached the service, if one has not.
func (c *collected) takeMisuse() (err error) {
	c.unreported = slices.DeleteFunc(c.unreported, func(a *outbox.Attempt) bool {
		record, _ := a.Record(math.MaxInt)
		if record.Outcome == wire.Reported {
			c.misuse = fmt.Errorf("effect %s was reported too late; report before the driver runs anything else, or collect the effect later", a.ID())
		}
		return record.Outcome == wire.Reported
	})
	err, c.misuse = c.misuse, nil
	return err
}

// CollectEffects returns the effects since the last call: those with no lane, and then the others, each in the
// order emitted. They count as handled at the next command or step, with any report that they have by then.
func (m *Machine) CollectEffects() (attempts []*outbox.Attempt) {
	given := map[string]uint64{}
	for _, a := range m.collected.waiting {
		given[a.Lane] = a.Number
	}
	for _, lane := range m.Extents() {
		for _, effect := range m.Lane(lane.Lane, given[lane.Lane], math.MaxInt).Effects {
			attempts = append(attempts, outbox.NewAttempt(effect, 1))
		}
	}
	slices.SortFunc(attempts, func(a, b *outbox.Attempt) int {
		return cmp.Or(cmp.Compare(min(len(a.Lane), 1), min(len(b.Lane), 1)), cmp.Compare(a.Number, b.Number))
	})
	m.collected.waiting = append(m.collected.waiting, attempts...)
	return attempts
}

// afterEffects runs an entry once the log says that the collected effects are handled. Their records
// share that entry, unless they are many, or a report would then come after timers that are due later.
func (m *Machine) afterEffects(e wire.Entry) (*replica.Result, error) {
	const atOnce = wire.MaxRecords / 2
	handled := m.collected.takeRecords()
	isReport := func(r wire.Record) bool { return r.(*wire.Handled).Outcome == wire.Reported }
	if !slices.ContainsFunc(handled, isReport) && len(handled) <= atOnce {
		e.Records = append(handled, e.Records...)
		return m.append(e)
	}
	for len(handled) > 0 {
		n := min(len(handled), atOnce)
		if i := slices.IndexFunc(handled[:n], isReport); i >= 0 {
			n = i + 1
		}
		result, err := m.record(handled[:n]...)
		if err != nil {
			return nil, err
		}
		lane := handled[n-1].(*wire.Handled).Lane
		if handled = handled[n:]; result.Verdicts[n-1].UnknownReport { // its effect still waits, and so do those behind it
			handled = slices.DeleteFunc(handled, func(r wire.Record) bool { return r.(*wire.Handled).Lane == lane })
		}
	}
	return m.append(e)
}

func (c *collected) takeRecords() (records []wire.Record) {
	for _, a := range c.waiting {
		record, err := a.Record(settings.MaxMessageBytes)
		if err != nil {
			c.misuse, record = fmt.Errorf("effect %s: %w", a.ID(), err), &wire.Handled{Lane: a.Lane, Position: a.Position}
		} else if record.Outcome != wire.Reported {
			c.unreported = append(c.unreported, a)
		}
		records = append(records, record)
	}
	// Only the latest are watched, or a long test would look at all of its effects at every step.
	c.waiting, c.unreported = nil, c.unreported[max(len(c.unreported)-1024, 0):]
	return records
}
