package replica

import (
	"bytes"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

// Result is what became of an entry. Only the leader that appended it looks.
type Result struct {
	Verdicts []Verdict // one for each record
	Ended    []Ending  // sessions that the entry ended
	Mail     []uint64  // sessions that it sent events to
	Lanes    []Extent  // of the named lanes that it changed; one may come twice
}

// noteLane leaves the extent for the end of the entry.
func (r *Result) noteLane(name string) { r.Lanes = append(r.Lanes, Extent{Lane: name}) }

// Verdict is what became of a record.
type Verdict struct {
	// EndReason says why the record has no session, if that is known.
	EndReason wire.Reason
	// NotFound is set if a Submit's session is gone, and a Resume will say why;
	// or if an Evict, a Handled or a ResetLink found nothing.
	NotFound bool
	// UnknownReport is set if the service did not know the report of a Handled, whose effect still waits.
	UnknownReport bool
	// Welcome is the session of an Open or a Resume.
	Welcome *wire.Welcome
	// Taken is set instead if an Open expected another holder of its name.
	Taken *wire.Taken
	// Acks has the replies to a Submit's commands. Stopped is session.ErrGap or
	// session.ErrWindowFull if the commands after those were not decided.
	Acks    wire.Acks
	Stopped error
	// Decision is that on a Direct.
	Decision
}

// Decision is what became of a command whose turn has come.
type Decision struct {
	Reply    []byte // encoded
	Index    uint64 // of the entry that ran the command, or 0 if it was refused
	Replayed bool   // its key had run before
	Response any    // what a wrapped FSM has just returned

	untouched bool // as in wire.Reply
}

// storedReply decodes a copy of the reply, since the original is part of the state.
func (d *Decision) storedReply() (wire.Reply, error) {
	reply, err := wire.DecodeReply(bytes.Clone(d.Reply))
	if err != nil {
		return reply, ack.Unknown(err)
	}
	return reply, nil
}

// Ending is the end of a session.
type Ending struct {
	Epoch  uint64
	Reason wire.Reason
}
