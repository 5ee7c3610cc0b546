package replica

import (
	"bytes"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

// submit judges a session's batch, and runs the commands that are new.
func (m *Machine) submit(r *wire.Submit, v *Verdict, result *Result) {
	live := m.renew(r.Session, r.Floor, v, result)
	if live == nil || r.Commands.Len() == 0 {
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
			reply = m.decide(live, &cmd)
			live.Window.Record(reply)
		case dedup.Duplicate:
			s.Duplicates++
		case dedup.Stale:
			s.Duplicates++
			v.Acks.First = seq + 1
			continue
		case dedup.Gap, dedup.Full:
			v.Stopped = verdict
			return
		}
		v.Acks.Replies = append(v.Acks.Replies, reply)
	}
}

// decide returns the encoded reply to a command whose turn has come.
func (m *Machine) decide(from *session.Session, cmd *wire.Command) []byte {
	if cmd.Refusal != wire.OK {
		return wire.Reply{Status: cmd.Refusal, Body: cmd.Body}.Encode()
	}
	m.state.Commands++
	return m.run(Origin{Kind: FromSession, Session: from.Epoch}, cmd.Body)
}

// run calls the service, and returns its encoded reply.
func (m *Machine) run(origin Origin, body []byte) []byte {
	// The service gets a copy. It may keep or change that, while body is part of
	// an entry that raft may yet send to a follower.
	answer, err := m.app.Apply(m.startCall(origin), bytes.Clone(body))
	reply := outcome.Reply(answer, err, m.state.Settings.MaxMessageBytes)
	if m.call.dropped != nil {
		reply = outcome.Because(wire.FailedTooLarge, m.call.dropped)
	}
	encoded := reply.Encode()
	m.state.mix(hashReply, encoded)
	if reply.Status != wire.OK && !origin.hasCaller() {
		m.state.Failures++
		m.log.Warn("the service returned an error that no caller will see",
			"index", m.state.Index, "origin", origin.Kind.String(), "error", string(reply.Body))
	}
	return encoded
}
