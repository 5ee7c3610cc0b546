package raftonce

import "github.com/raftonce/raftonce/fsm"

// What a service is written with. Package fsm documents each in full.
type (
	// Service is your deterministic state machine, with the methods Apply, Snapshot
	// and Restore. See [fsm.Service].
	Service = fsm.Service
	// Durable is a Service, or an FSM given to [NewRaft], whose state is on disk. See [fsm.Durable].
	Durable = fsm.Durable
	// Context is a service's view of the cluster during one call. See [fsm.Context]
	// for its methods: Now, Origin, Offer, Schedule, Cancel, Send, Effect and more.
	Context = fsm.Context
	// Origin is where a command came from. See [fsm.Origin].
	Origin = fsm.Origin
	// SessionID identifies a session.
	SessionID = fsm.SessionID
	// Querier is a Service that answers reads. See [fsm.Querier].
	Querier = fsm.Querier
	// QueryContext is a service's view of the cluster during one query. See
	// [fsm.QueryContext].
	QueryContext = fsm.QueryContext
	// SessionObserver is a Service that learns when sessions open and end. See
	// [fsm.SessionObserver].
	SessionObserver = fsm.SessionObserver
	// VersionObserver is a [Service] that learns of the switch to a higher version.
	VersionObserver = fsm.VersionObserver
	// Session describes a session to a SessionObserver.
	Session = fsm.Session
	// EndReason is why a session has ended.
	EndReason = fsm.EndReason
)

// The kinds of [Origin].
const (
	FromSession = fsm.FromSession
	FromService = fsm.FromService
	FromTimer   = fsm.FromTimer
	FromNode    = fsm.FromNode
	FromEffect  = fsm.FromEffect
)

// The values of [EndReason].
const (
	SessionClosed   = fsm.SessionClosed
	SessionExpired  = fsm.SessionExpired
	SessionFenced   = fsm.SessionFenced
	SessionRestored = fsm.SessionRestored
	SessionEvicted  = fsm.SessionEvicted
)

// ErrUnknownCommand is what a service in a [Group] returns for a command that
// is meant for another, or for a later version. See [fsm.ErrUnknownCommand].
var ErrUnknownCommand = fsm.ErrUnknownCommand

// Group runs several services as one. See [fsm.Group].
func Group(services ...Service) Service { return fsm.Group(services...) }
