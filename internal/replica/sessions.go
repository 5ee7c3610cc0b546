package replica

import (
	"errors"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

func (j *judge) open(r *wire.Open, v *Verdict) {
	s := j.state
	request := session.Request{ID: r.ID, TTL: s.Settings.SessionTTL, Name: r.Name, Expected: r.Expected}
	grant, err := s.sessions.Open(request, s.Clock, s.Settings.MaxSessions)
	s.changed.session(grant.Epoch)
	switch {
	case errors.Is(err, session.ErrTaken):
		v.Taken = &wire.Taken{Epoch: s.sessions.Name(r.Name).Epoch}
		return
	case err != nil:
		v.EndReason = wire.TooManySessions
		return
	case !mayHold(grant.Session, r.Name):
		v.EndReason = wire.Denied
		return
	}
	if grant.Fenced.Epoch != 0 {
		j.ended(grant.Fenced, wire.Fenced)
	}
	if !grant.Repeat {
		j.observe(grant.Session, 0)
	}
	v.Welcome = j.welcome(grant.Session)
}

// mayHold reports whether a connection that was authorized for name may have the
// session. A session whose name was deleted has none, and anyone with its ID may hold it.
func mayHold(live session.Session, name string) bool { return live.Name == "" || live.Name == name }

func (j *judge) welcome(to session.Session) *wire.Welcome {
	s := j.state
	return &wire.Welcome{
		Epoch:           to.Epoch,
		TTL:             to.TTL,
		Cursor:          s.sessions.Name(to.Name).Cursor,
		MaxMessageBytes: s.Settings.MaxMessageBytes,
		WindowCommands:  s.Settings.WindowCommands,
		WindowBytes:     s.Settings.WindowBytes,
	}
}

// find returns the live session that a record names.
func (j *judge) find(id wire.Session) (_ session.Session, ok bool) {
	live, ok := j.state.sessions.Get(id.Epoch)
	return live, ok && live.ID == id.ID
}

func (j *judge) resume(r *wire.Resume, v *Verdict) {
	switch live, ok := j.find(r.Session); {
	case !ok:
		v.NotFound, v.EndReason = true, j.whyGone(r)
	case !mayHold(live, r.Name):
		v.EndReason = wire.Denied
	default:
		// A batch with no commands renews the session, and checks the client's floor.
		j.submit(&wire.Submit{Session: r.Session, Batch: wire.Batch{Floor: r.Floor}}, v)
		if v.EndReason == 0 {
			v.Welcome = j.welcome(live)
		}
	}
}

func (j *judge) whyGone(r *wire.Resume) wire.Reason {
	s := j.state
	if r.Epoch > s.sessions.LastEpoch() || r.Epoch <= s.RestoredEpoch {
		return wire.Restored // this history never gave that epoch out, or has gone back since
	}
	if s.sessions.Name(r.Name).Epoch > r.Epoch {
		return wire.Fenced
	}
	return wire.Expired
}

func (j *judge) close(r *wire.Close, v *Verdict) {
	if _, ok := j.find(r.Session); ok {
		j.end(r.Epoch, wire.Closed)
	}
	v.EndReason = wire.Closed
}

func (j *judge) expire() {
	for _, overdue := range j.state.sessions.Overdue(j.state.Clock) {
		j.state.Expiries++
		j.end(overdue.Epoch, wire.Expired)
	}
}

// evict is an operator's ending of a session, or deleting of a name and its holder.
func (j *judge) evict(r *wire.Evict, v *Verdict) {
	epoch := r.Epoch
	if r.Name != "" {
		epoch = j.state.sessions.Name(r.Name).Epoch
	}
	wasLive := j.end(epoch, wire.Evicted)
	j.state.sessions.DeleteName(r.Name)
	j.state.changed.name(r.Name)
	v.NotFound = !wasLive && (r.Name == "" || epoch == 0)
}

// endAllAfterRestore ends every session, because the state has gone back and their clients
// may have seen what came after.
func (j *judge) endAllAfterRestore() {
	s := j.state
	for _, row := range s.sessions.Rows().Sessions {
		j.end(row.Epoch, wire.Restored)
	}
	// A restore loses the last epoch that was given out. Jumping to the time in
	// microseconds passes every one that could have been.
	s.sessions.Skip(uint64(max(s.Now, 0) / int64(time.Microsecond)))
	s.RestoredEpoch = s.sessions.LastEpoch()
	j.undone.clear()
}

func (j *judge) end(epoch uint64, reason wire.Reason) (wasLive bool) {
	ended, wasLive := j.state.sessions.End(epoch)
	if wasLive {
		j.ended(ended, reason)
	}
	return wasLive
}

// ended does what follows once a session has left the table.
func (j *judge) ended(gone session.Session, reason wire.Reason) {
	j.state.mailboxes.close(gone.Epoch)
	j.state.changed.session(gone.Epoch)
	j.state.changed.name(gone.Name)
	j.observe(gone, reason)
	j.result.Ended = append(j.result.Ended, Ending{gone.Epoch, reason})
}

func (j *judge) observe(of session.Session, ended wire.Reason) {
	call := j.invoke(Origin{Kind: FromSession, Session: of.Epoch})
	j.runner.observe(call, of.Name, ended)
	j.noteUnheard(call, "session notice")
}
