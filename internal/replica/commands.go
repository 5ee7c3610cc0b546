package replica

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

// submit renews a session, and decides those of its commands that are new. The session's
// window answers the others, which are retries, with the replies that it has stored.
func (j *judge) submit(r *wire.Submit, v *Verdict) {
	s := j.state
	j.commands = r.Commands.Split(j.commands[:0])
	defer clear(j.commands)
	j.replies = queue.Slab{}
	s.changed.session(r.Epoch)
	var unmarked []uint64 // replayed, which the window of an earlier format cannot say
	result, err := s.sessions.Submit(
		session.Batch{ID: r.ID, Epoch: r.Epoch, Floor: r.Floor, First: r.First, Commands: j.commands},
		s.Clock,
		dedup.Bound{Replies: s.Settings.WindowCommands, Bytes: s.Settings.WindowBytes},
		func(seq uint64, encoded []byte) []byte {
			cmd := wire.CommandOf(encoded)
			d := j.decideInSession(r.Epoch, seq, &cmd)
			if d.Replayed && s.Versions.Format >= wire.ReplayedFormat {
				return wire.AsReplayed(d.Reply)
			} else if d.Replayed {
				unmarked = append(unmarked, seq)
			}
			return d.Reply
		})
	s.Duplicates += uint64(result.Duplicates)
	switch {
	case errors.Is(err, session.ErrEnded):
		v.NotFound = true
	case errors.Is(err, session.ErrAhead):
		j.end(r.Epoch, wire.Restored)
		v.EndReason = wire.Restored
	default:
		for _, seq := range unmarked {
			result.Replies[seq-result.First] = wire.AsReplayed(result.Replies[seq-result.First])
		}
		v.Acks, v.Stopped = wire.Acks{First: result.First, Replies: result.Replies}, err
	}
}

func refuse(status wire.Status, err error) Decision {
	return Decision{Reply: wire.ReplyBecause(status, err).Encode()}
}

func (j *judge) decideInSession(epoch, seq uint64, cmd *wire.Command) Decision {
	s := j.state
	if cmd.IsLinks() {
		return j.decideLinked(epoch, cmd)
	}
	if cmd.Cursor != nil {
		// The cursor moves whatever the decision: an item that is refused must not come again either.
		if named := s.sessions.SetCursor(epoch, bytes.Clone(cmd.Cursor)); !named {
			return refuse(wire.NoName, wire.ErrNoName)
		}
	}
	switch cmd.Op {
	case wire.Subscribe:
		s.mailboxes.open(epoch, wire.MailboxItem{EventFloor: wire.EventFloor{Subscription: seq}})
	case wire.Unsubscribe:
		s.mailboxes.close(epoch)
	case wire.DeleteName:
		own, _ := s.sessions.Get(epoch)
		s.sessions.DeleteName(own.Name)
		s.changed.name(own.Name)
	default:
		return j.decide(Origin{Kind: FromSession, Session: epoch}, cmd)
	}
	return Decision{Reply: wire.Reply{}.Encode()}
}

// decide decides a command that is meant for the user's state machine.
func (j *judge) decide(origin Origin, cmd *wire.Command) Decision {
	switch {
	case cmd.Refusal != wire.OK:
		return Decision{Reply: wire.Reply{Status: cmd.Refusal, Body: cmd.Body}.Encode()}
	case len(cmd.Key) > 0:
		return j.decideKeyed(origin, *cmd)
	}
	return j.decideNew(origin, cmd)
}

// decideKeyed runs cmd unless its key stops it. It takes a copy, or every command would be put on the heap for its sake.
func (j *judge) decideKeyed(origin Origin, cmd wire.Command) (d Decision) {
	s := j.state
	if s.Settings.MaxKeys == 0 { // a plain snapshot has no settings, and the leader has yet to write them again
		return refuse(wire.Overtaken, wire.ErrRestored)
	}
	key := dedup.Key{
		Name:        string(cmd.Key),
		Fingerprint: fingerprint(&cmd),
		Index:       s.Index,
		Expires:     s.Clock + j.runner.keyLifetime(s.Settings.KeyRetention),
	}
	first, verdict := s.keys.Do(key, s.keyBound(), func() (reply []byte, keep bool) {
		d = j.decideNew(origin, &cmd)
		return bytes.Clone(d.Reply), d.Index != 0 && !d.untouched // a key outlasts the replies of its batch
	})
	switch verdict {
	case dedup.Duplicate:
		s.Duplicates++
		return Decision{Reply: first.Reply, Index: first.Index, Replayed: true}
	case dedup.Reused:
		return refuse(wire.KeyReused, fmt.Errorf("%w: %q", wire.ErrKeyReused, key.Name))
	case dedup.Full:
		return refuse(wire.KeysFull, wire.ErrTooManyKeys)
	default:
		return d
	}
}

// fingerprint is what tells an honest retry from another use of the same key.
func fingerprint(cmd *wire.Command) [16]byte {
	of := cmd.Body
	if len(cmd.Fingerprint) > 0 {
		of = cmd.Fingerprint
	}
	sum := sha256.Sum256(of)
	return [16]byte(sum[:])
}

// decideNew decides a command that has not run before.
func (j *judge) decideNew(origin Origin, cmd *wire.Command) Decision {
	if cmd.Deadline != 0 && j.state.Now > cmd.Deadline {
		return refuse(wire.DeadlinePassed, wire.ErrDeadlinePassed)
	}
	j.state.Commands++
	return j.run(origin, cmd.Body)
}
