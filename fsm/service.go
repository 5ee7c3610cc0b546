// Package fsm is what runs on every replica: the [Service] that you write, and
// the raft.FSM that calls it once for each command.
//
// The root package has aliases for all that a service needs.
package fsm

import (
	"io"
	"log/slog"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// Service is a deterministic state machine: given the same commands, every
// copy must return and emit the same bytes. So it reads no clock but
// [Context.Now], does no I/O but to its own database (see [Durable]), and lets no map order show.
//
// Calls never overlap, except that a snapshot's WriteTo runs beside later ones.
type Service interface {
	// Apply runs one command. It may keep cmd, and may reuse reply's memory in a
	// later call. It must not keep c.
	//
	// An error rolls nothing back, and what was emitted stands. The error's text
	// is stored as the reply, so it must be deterministic too, though a later
	// release may reword one that is under 4 KiB. A panic stops the node.
	Apply(c *Context, cmd []byte) (reply []byte, err error)

	// Snapshot returns the state as it is now. No command runs meanwhile, so
	// leave the slow work to WriteTo. If the view is an io.Closer, it is closed,
	// whether it was written or not. An error or a panic, here or in WriteTo, fails
	// only this snapshot.
	Snapshot() (io.WriterTo, error)

	// Restore replaces all state with what a view wrote. An error stops the node.
	Restore(r io.Reader) error
}

// New returns the raft.FSM that runs service. A nil log means slog.Default. For a service that
// is a [Durable], give the result to raftonce.NewRaft.
func New(service Service, log *slog.Logger) raft.FSM {
	if log == nil {
		log = slog.Default()
	}
	durable, _ := service.(Durable)
	return replica.New(app{service}, durable, log)
}

// app presents a Service to the machine.
type app struct{ Service }

func (a app) Apply(call *replica.Invocation, cmd []byte) ([]byte, error) {
	return a.Service.Apply((*Context)(call), cmd)
}

func (a app) Query(call *replica.Invocation, query []byte) ([]byte, error) {
	querier, ok := a.Service.(Querier)
	if !ok {
		return nil, wire.ErrNoQuerier
	}
	return querier.Query((*QueryContext)(call), query)
}

func (a app) Observe(call *replica.Invocation, name string, ended wire.Reason) {
	observer, ok := a.Service.(SessionObserver)
	switch s := (Session{ID: SessionID(call.Origin().Session), Name: name}); {
	case !ok:
	case ended == 0:
		observer.SessionOpened((*Context)(call), s)
	default:
		observer.SessionEnded((*Context)(call), s, EndReason(ended))
	}
}

func (a app) VersionRaised(call *replica.Invocation, from uint64) {
	if observer, ok := a.Service.(VersionObserver); ok {
		observer.VersionRaised((*Context)(call), from)
	}
}
