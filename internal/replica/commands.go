package replica

import (
	"bytes"

	"github.com/raftonce/raftonce/internal/dedup"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/session"
	"github.com/raftonce/raftonce/internal/wire"
)

// submit judges a session's batch, and runs the commands that are new.
func (m *Machine) submit(r *wire.Submit, v *Verdict) {
	live := m.renew(r.Session, r.Floor, v)
	if live == nil {
		return
	}
	s := m.state
	bound := dedup.Bound{Replies: s.Settings.WindowCommands, Bytes: s.Settings.WindowBytes}
	v.Acks = wire.Acks{First: r.First, Replies: make([][]byte, 0, r.Commands.Len())}

	for i, cmd := range r.Commands.All() {
		seq := r.First + uint64(i)
		verdict, reply := live.Window.Judge(seq, bound)
		switch verdict {
		case dedup.Run:
			reply = m.decideInSession(live, seq, &cmd).Reply
			live.Window.Record(reply)
		case dedup.Duplicate:
			s.Duplicates++
		case dedup.Stale:
			s.Duplicates++
			v.Acks.First = seq + 1
			continue
		default:
			v.Stopped = verdict
			return
		}
		v.Acks.Replies = append(v.Acks.Replies, reply)
	}
}

// Decision is what became of a command whose turn has come.
type Decision struct {
	Reply    []byte // encoded
	Index    uint64 // of the entry that ran the command, or 0 if it was refused
	Replayed bool   // its key had run before
	Response any    // what a wrapped FSM has just returned
}

func refuse(status wire.Status, err error) Decision {
	return Decision{Reply: outcome.Because(status, err).Encode()}
}

func (m *Machine) decideInSession(from *session.Session, seq uint64, cmd *wire.Command) Decision {
	s := m.state
	if cmd.Cursor != nil {
		if from.Name == "" {
			return refuse(wire.NoName, outcome.ErrNoName)
		}
		// Whatever the decision: an item that is refused must not come again either.
		s.sessions.PutName(session.Name{Name: from.Name, Epoch: from.Epoch, Cursor: bytes.Clone(cmd.Cursor)})
	}
	switch cmd.Op {
	case wire.Subscribe:
		s.subscribe(from.Epoch, wire.MailboxItem{EventFloor: wire.EventFloor{Subscription: seq}})
	case wire.Unsubscribe:
		s.unsubscribe(from.Epoch)
	case wire.DeleteName:
		s.sessions.DeleteName(from.Name)
	default:
		return m.decide(Origin{Kind: FromSession, Session: from.Epoch}, cmd)
	}
	return Decision{Reply: wire.Reply{}.Encode()}
}

func (m *Machine) decide(origin Origin, cmd *wire.Command) Decision {
	if cmd.Refusal != wire.OK {
		return Decision{Reply: wire.Reply{Status: cmd.Refusal, Body: cmd.Body}.Encode()}
	}
	if m.Wraps() {
		cmd.Body = m.wrapper.entry.Data
	}
	if len(cmd.Key) > 0 {
		return m.decideKeyed(origin, cmd)
	}
	return m.decideNew(origin, cmd)
}

// decideNew decides a command that has not run before.
func (m *Machine) decideNew(origin Origin, cmd *wire.Command) Decision {
	s := m.state
	if cmd.Deadline != 0 && s.Now > cmd.Deadline {
		return refuse(wire.DeadlinePassed, outcome.ErrDeadlinePassed)
	}
	s.Commands++
	if !m.Wraps() {
		return Decision{Reply: m.run(origin, cmd.Body), Index: s.Index}
	}
	reply := m.wrapper.runInner().Encode()
	s.mix(hashReply, reply)
	return Decision{Reply: reply, Index: s.Index, Response: m.wrapper.response}
}

// run calls the service, and returns its encoded reply.
func (m *Machine) run(origin Origin, body []byte) []byte {
	// The service gets a copy. It may keep or change that, while body is part of
	// an entry that raft may yet send to a follower. An empty copy is always nil,
	// because a snapshot does not keep the difference and a service can see it.
	call := m.startCall(origin)
	call.message, call.open = body, true
	answer, err := m.app.Apply(call, append([]byte(nil), body...))
	call.message, call.open = nil, false
	m.applying.Beat()
	reply := outcome.Reply(answer, err, m.state.Settings.MaxMessageBytes)
	if m.call.dropped != nil {
		reply = outcome.Because(wire.FailedTooLarge, m.call.dropped)
	}
	encoded := reply.Encode()
	m.state.mix(hashReply, encoded)
	if reply.Status != wire.OK && !origin.hasCaller() {
		m.unheard(origin.Kind.String(), string(reply.Body))
	}
	return encoded
}

func (m *Machine) unheard(origin, failure string) {
	m.state.Failures++
	m.log.Warn("the service had an error that no caller will see", "index", m.state.Index, "origin", origin, "error", failure)
}
