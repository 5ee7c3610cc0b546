package replica

import (
	"github.com/raftonce/raftonce/internal/dedup"
	"github.com/raftonce/raftonce/internal/wire"
)

// Result is what became of an entry. Only the leader that appended it looks.
type Result struct {
	Verdicts []Verdict // one for each record
	Ended    []Ending  // sessions that the entry ended
	Mail     []uint64  // sessions that it sent events to
}

// Verdict is what became of a record.
type Verdict struct {
	// Ended says why the record has no session, if that is known.
	Ended wire.Reason
	// Unknown is set if a Submit's session is gone, and a Resume will say why;
	// or if an Evict found nothing.
	Unknown bool

	// Grant is the session of an Open or a Resume.
	Grant *wire.Welcome
	// Taken is set instead if an Open expected another holder of its name.
	Taken *wire.Taken

	// Acks has the replies to a Submit's commands. Stopped is dedup.Gap or
	// dedup.Full if the commands after those were not decided.
	Acks    wire.Acks
	Stopped dedup.Verdict

	// Decision is that on a Direct.
	Decision
}

// Ending is the end of a session.
type Ending struct {
	Epoch  uint64
	Reason wire.Reason
}

func (m *Machine) applyEntry(index uint64, e *wire.Entry) *Result {
	m.compare(e.Mark)
	m.begin(index, e)
	result := &Result{Verdicts: make([]Verdict, len(e.Records))}
	m.result = result
	defer func() { m.result = nil }()
	m.state.collectEvents(e.Records)
	if !m.state.clogged() {
		due := m.state.timers.takeDue(m.state.Now)
		m.deliverOffers()
		m.fire(due)
	}
	for i, record := range e.Records {
		verdict := &result.Verdicts[i]
		switch r := record.(type) {
		case *wire.Submit:
			m.submit(r, verdict)
		case *wire.Open:
			m.open(r, verdict)
		case *wire.Resume:
			m.resume(r, verdict)
		case *wire.Close:
			m.close(r, verdict)
		case *wire.Tick:
			m.expire()
			m.state.keys.Expire(m.state.Clock)
		case *wire.Direct:
			verdict.Decision = m.decide(Origin{Kind: FromNode}, &r.Command)
		case *wire.Finished:
			m.state.finishEffects(r.Through)
		case *wire.Settings:
			m.settle(*r)
		case *wire.Versions:
			agreed := &m.state.Versions
			*agreed = wire.Versions{Format: max(agreed.Format, r.Format), Service: max(agreed.Service, r.Service)}
		case *wire.Restore:
			m.restored()
		case *wire.Evict:
			m.evict(r, verdict)
		}
	}
	m.history.add(wire.Mark{Index: index, Hash: m.state.Hash})
	return result
}

// begin moves both clocks. Lifetimes run on the steps alone, so that neither an
// outage nor a wall clock that jumps ends any.
func (m *Machine) begin(index uint64, e *wire.Entry) {
	s := m.state
	s.Index = index
	s.Clock += e.Step
	// A wrapper's entries can overtake each other. A step that landed late would put
	// Now ahead for good, and a wrapped FSM has no timers that need the steps.
	if !m.Wraps() {
		s.Now += int64(e.Step)
	}
	s.Now = max(e.Wall, s.Now)
}
