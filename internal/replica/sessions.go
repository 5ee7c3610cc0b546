package replica

import (
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

func (m *Machine) open(r *wire.Open, v *Verdict) {
	s := m.state
	opened, err := s.sessions.Open(session.Session{ID: r.ID, TTL: s.Settings.SessionTTL, Renewed: s.Clock}, s.Settings.MaxSessions)
	if err != nil {
		v.Ended = wire.TooManySessions
		return
	}
	v.Grant = s.grant(opened)
}

func (s *state) grant(to *session.Session) *wire.Welcome {
	return &wire.Welcome{
		Epoch:           to.Epoch,
		TTL:             to.TTL,
		MaxMessageBytes: s.Settings.MaxMessageBytes,
		WindowCommands:  s.Settings.WindowCommands,
		WindowBytes:     s.Settings.WindowBytes,
	}
}

func (m *Machine) resume(r *wire.Resume, v *Verdict, result *Result) {
	if live := m.renew(r.Session, r.Floor, v, result); live != nil {
		v.Grant = m.state.grant(live)
	} else if v.Unknown {
		v.Ended = m.state.whyGone(r)
	}
}

func (s *state) whyGone(r *wire.Resume) wire.Reason {
	if r.Epoch > s.sessions.LastEpoch() {
		return wire.Restored // this history never gave that epoch out
	}
	return wire.Expired
}

// renew is what any record of a session does first. It returns nil, and says
// why in v, if the session cannot go on.
func (m *Machine) renew(id wire.Session, floor uint64, v *Verdict, result *Result) *session.Session {
	live := m.state.sessions.Renew(id.ID, id.Epoch, m.state.Clock)
	switch {
	case live == nil:
		v.Unknown = true
	case !live.Window.Raise(floor):
		m.end(live, wire.Restored, result)
		v.Ended = wire.Restored
	default:
		return live
	}
	return nil
}

func (m *Machine) close(r *wire.Close, v *Verdict, result *Result) {
	if live := m.state.sessions.Renew(r.ID, r.Epoch, m.state.Clock); live != nil {
		m.end(live, wire.Closed, result)
	}
	v.Ended = wire.Closed
}

func (m *Machine) expire(result *Result) {
	for _, overdue := range m.state.sessions.Overdue(m.state.Clock) {
		m.end(overdue, wire.Expired, result)
	}
}

func (m *Machine) end(live *session.Session, reason wire.Reason, result *Result) {
	m.state.sessions.End(live)
	result.Ended = append(result.Ended, Ending{live.Epoch, reason})
}
