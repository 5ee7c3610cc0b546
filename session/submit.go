package session

import (
	"errors"
	"time"

	"github.com/raftonce/raftonce/dedup"
)

// The errors of [Table.Submit].
var (
	// ErrEnded means that there is no such session. Its client cannot learn any more whether the
	// commands that have no reply have run, and must not send them in another session.
	ErrEnded = errors.New("session: it has ended")
	// ErrAhead means that the client has a reply to a command which has not run here, as after
	// a backup is restored. Nothing has run. End the session, and tell its client.
	ErrAhead = errors.New("session: its client has seen a later state than this one")
	// ErrGap means that an earlier command has not run. The client should send again from its floor.
	ErrGap = errors.New("session: an earlier command is missing")
	// ErrWindowFull means that too many replies are stored. The client should send the rest
	// again once it has these replies, with a floor that frees them.
	ErrWindowFull = errors.New("session: its window is full")
)

// Batch is some commands of one session. With none, it only keeps the session alive.
type Batch struct {
	ID    [16]byte
	Epoch uint64
	// Floor says that the client has every reply through this number, and will not ask again.
	Floor uint64
	// Commands have the numbers First, First+1 and so on. A session's first command has 1.
	First    uint64
	Commands [][]byte
}

// Result is what has become of a [Batch].
type Result struct {
	// Replies are to the commands First, First+1 and so on. Those through the session's floor are left out.
	First   uint64
	Replies [][]byte
	// Duplicates counts the commands that had run before.
	Duplicates int
}

// Submit renews a session, and calls run, in order, for each command of b that has not run
// before. bound limits the replies that are stored for the session.
//
// With [ErrGap] and [ErrWindowFull], and with [ErrEnded] if run has ended the session, the
// Result has the commands before the one that was stopped. run may call any other method of the table.
func (t *Table) Submit(b Batch, now time.Duration, bound dedup.Bound, run func(seq uint64, cmd []byte) (reply []byte)) (Result, error) {
	if b.First == 0 && len(b.Commands) > 0 {
		return Result{}, errors.New("session: Batch.First is 0, and a session's commands are numbered from 1")
	}
	// The ID alone would not do: a late copy of a Request can bring it back,
	// with an empty window in which its old commands would run again.
	s := t.byID[b.ID]
	if s == nil || s.Epoch != b.Epoch {
		return Result{}, ErrEnded
	}
	s.Renewed = now
	if !s.window.Raise(b.Floor) {
		return Result{}, ErrAhead
	}
	result := Result{First: b.First, Replies: make([][]byte, 0, len(b.Commands))}
	for i, cmd := range b.Commands {
		if s.ended {
			return result, ErrEnded
		}
		seq := b.First + uint64(i)
		switch reply, verdict := s.window.Do(seq, bound, func() []byte { return run(seq, cmd) }); verdict {
		case dedup.Ran:
			result.Replies = append(result.Replies, reply)
		case dedup.Duplicate:
			result.Replies = append(result.Replies, reply)
			result.Duplicates++
		case dedup.Stale:
			result.First = seq + 1
			result.Duplicates++
		case dedup.Gap:
			return result, ErrGap
		default:
			return result, ErrWindowFull
		}
	}
	return result, nil
}
