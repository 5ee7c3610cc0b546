package fsm

import "github.com/raftonce/raftonce/internal/wire"

// SessionID identifies a session: it is the session's epoch. Each is higher
// than all before it; across a restore too, unless the log's time was ahead.
type SessionID uint64

// Session describes a session to a [SessionObserver].
type Session struct {
	ID   SessionID
	Name string // empty if it has none
}

// SessionObserver is a [Service] that learns when sessions open and end. The
// calls are made from the log, on every replica, and obey the rules of Apply.
// A session that is fenced ends before its successor opens.
type SessionObserver interface {
	SessionOpened(c *Context, s Session)
	SessionEnded(c *Context, s Session, why EndReason)
}

// EndReason is why a session has ended.
type EndReason uint8

// The ways in which a session ends.
const (
	SessionClosed   = EndReason(wire.Closed)   // by its client
	SessionExpired  = EndReason(wire.Expired)  // its client was not heard from
	SessionFenced   = EndReason(wire.Fenced)   // another took its name
	SessionRestored = EndReason(wire.Restored) // the cluster went back to an earlier state
	SessionEvicted  = EndReason(wire.Evicted)  // by an operator
)

func (r EndReason) String() string { return wire.Reason(r).String() }
