package replica

import (
	"errors"

	"github.com/raftonce/raftonce/internal/session"
	"github.com/raftonce/raftonce/internal/wire"
)

func (m *Machine) open(r *wire.Open, v *Verdict) {
	s := m.state
	var (
		asked  = session.Session{ID: r.ID, Name: r.Name, TTL: s.Settings.SessionTTL, Renewed: s.Clock}
		before = s.sessions.LastEpoch()

		opened, fenced *session.Session
		err            error
	)
	if r.Name == "" {
		opened, err = s.sessions.Open(asked, s.Settings.MaxSessions)
	} else {
		opened, fenced, err = s.sessions.Take(asked, r.Expected, s.Settings.MaxSessions)
	}
	switch {
	case errors.Is(err, session.ErrTaken):
		v.Taken = &wire.Taken{Epoch: s.sessions.Name(r.Name).Epoch}
		return
	case err != nil:
		v.Ended = wire.TooManySessions
		return
	case !mayHold(opened, r.Name):
		v.Ended = wire.Denied
		return
	case fenced != nil:
		m.ended(fenced, wire.Fenced)
	}
	if opened.Epoch > before {
		m.observe(opened, 0)
	}
	v.Grant = s.grant(opened)
}

// mayHold reports whether a connection that was authorized for name may have the
// session. One whose name was deleted has none.
func mayHold(live *session.Session, name string) bool { return live.Name == "" || live.Name == name }

func (s *state) grant(to *session.Session) *wire.Welcome {
	return &wire.Welcome{
		Epoch:           to.Epoch,
		TTL:             to.TTL,
		Cursor:          s.sessions.Name(to.Name).Cursor,
		MaxMessageBytes: s.Settings.MaxMessageBytes,
		WindowCommands:  s.Settings.WindowCommands,
		WindowBytes:     s.Settings.WindowBytes,
	}
}

func (m *Machine) resume(r *wire.Resume, v *Verdict) {
	if live := m.state.sessions.Get(r.Epoch); live != nil && live.ID == r.ID && !mayHold(live, r.Name) {
		v.Ended = wire.Denied
	} else if live := m.renew(r.Session, r.Floor, v); live != nil {
		v.Grant = m.state.grant(live)
	} else if v.Unknown {
		v.Ended = m.state.whyGone(r)
	}
}

func (s *state) whyGone(r *wire.Resume) wire.Reason {
	if r.Epoch > s.sessions.LastEpoch() || r.Epoch <= s.RestoredEpoch {
		return wire.Restored // this history never gave that epoch out, or has gone back since
	}
	if s.sessions.Name(r.Name).Epoch > r.Epoch {
		return wire.Fenced
	}
	return wire.Expired
}

// renew is what any record of a session does first. It returns nil, and says
// why in v, if the session cannot go on.
func (m *Machine) renew(id wire.Session, floor uint64, v *Verdict) *session.Session {
	live := m.state.sessions.Renew(id.ID, id.Epoch, m.state.Clock)
	switch {
	case live == nil:
		v.Unknown = true
	case !live.Window.Raise(floor):
		m.end(live, wire.Restored)
		v.Ended = wire.Restored
	default:
		return live
	}
	return nil
}

func (m *Machine) close(r *wire.Close, v *Verdict) {
	if live := m.state.sessions.Renew(r.ID, r.Epoch, m.state.Clock); live != nil {
		m.end(live, wire.Closed)
	}
	v.Ended = wire.Closed
}

func (m *Machine) expire() {
	for _, overdue := range m.state.sessions.Overdue(m.state.Clock) {
		m.state.Expiries++
		m.end(overdue, wire.Expired)
	}
}

func (m *Machine) end(live *session.Session, reason wire.Reason) {
	m.state.sessions.End(live)
	m.ended(live, reason)
}

func (m *Machine) ended(live *session.Session, reason wire.Reason) {
	m.state.unsubscribe(live.Epoch)
	m.observe(live, reason)
	m.result.Ended = append(m.result.Ended, Ending{live.Epoch, reason})
}

func (m *Machine) observe(of *session.Session, ended wire.Reason) {
	if m.Wraps() {
		return
	}
	m.app.Observe(m.startCall(Origin{Kind: FromSession, Session: of.Epoch}), of.Name, ended)
	m.applying.Beat()
	if err := m.call.dropped; err != nil {
		m.unheard("session notice", err.Error())
	}
}
