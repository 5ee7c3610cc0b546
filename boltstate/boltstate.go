// Package boltstate keeps a service's state on disk, in a Bolt file, with exactly-once intact.
//
// Write a [Service], whose Apply gets a transaction, or gather typed handlers with
// typed.NewHandlers. [Open] makes a raftonce.Durable of it. There is no Snapshot, Restore or
// Commit to write, a restart replays only the last moments, and memory does not grow with the
// state or with idempotency keys.
package boltstate

import (
	"errors"
	"io"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
)

// Service is a raftonce.Service whose state is all in Bolt, and obeys the same rules. It may also
// be a [Querier], a [SessionObserver], a [VersionObserver] or an [Importer].
//
// Many commands share the transaction, so a method must neither commit it nor roll it back, and an
// error undoes nothing. It must not keep the transaction or what it has read there, though it may
// return that as its reply. The bucket "raftonce" is the library's.
type Service interface {
	Apply(tx *bbolt.Tx, c *raftonce.Context, cmd []byte) (reply []byte, err error)
}

// Querier is a [Service] that answers reads, as a raftonce.Querier does. It must write nothing.
type Querier interface {
	Query(tx *bbolt.Tx, c *raftonce.QueryContext, query []byte) ([]byte, error)
}

// SessionObserver is a [Service] that learns of sessions, as a raftonce.SessionObserver does.
type SessionObserver interface {
	SessionOpened(tx *bbolt.Tx, c *raftonce.Context, s raftonce.Session)
	SessionEnded(tx *bbolt.Tx, c *raftonce.Context, s raftonce.Session, why raftonce.EndReason)
}

// VersionObserver is a [Service] that learns of a switch, as a raftonce.VersionObserver does.
type VersionObserver interface {
	VersionRaised(tx *bbolt.Tx, c *raftonce.Context, from uint64)
}

// Importer is a [Service] that once kept its state in memory. Import fills an empty database from a
// snapshot of that time. It should put its keys in sorted order: within one transaction, Bolt takes
// quadratic time over any other.
type Importer interface {
	Import(tx *bbolt.Tx, snapshot io.Reader) error
}

var errNotDurable = errors.New("boltstate: a State must be the node's very Service, or be inside one that has all the methods " +
	"of raftonce.Durable; otherwise nothing would commit it, and a restart would run commands again")

// State is a [Service] and its file. It is a raftonce.Service and a raftonce.Durable, and its
// methods are for the node to call, but for [State.Tx] and [State.Close].
type State struct {
	service Service
	path    string
	db      *bbolt.DB
	tx      *bbolt.Tx // nil unless one is open
	lent    bool      // the service has been given tx
	durable bool      // a node has looked at the rows
}

var (
	_ raftonce.Service         = (*State)(nil)
	_ raftonce.Querier         = (*State)(nil)
	_ raftonce.SessionObserver = (*State)(nil)
	_ raftonce.VersionObserver = (*State)(nil)
	_ raftonce.Durable         = (*State)(nil)
)

// Tx returns the open transaction, for reading only, within Node.Read or Node.ReadStale, or while no node runs.
func (s *State) Tx() (_ *bbolt.Tx, err error) {
	if s.tx == nil {
		if s.tx, err = s.db.Begin(true); err != nil {
			return nil, s.blame(err)
		}
	}
	return s.tx, nil
}

// begin is Tx for a call of the service, where a panic is how an error stops the node.
func (s *State) begin() *bbolt.Tx {
	if !s.durable {
		panic(errNotDurable)
	}
	tx, err := s.Tx()
	if err == nil && !s.lent {
		s.lent, err = true, s.PutRow(lentRow, []byte{1})
	}
	if err != nil {
		panic(err)
	}
	return tx
}

// checkOpen follows a call of the service.
func checkOpen(tx *bbolt.Tx) {
	if tx.DB() == nil {
		panic("boltstate: the service has ended its transaction, which only the node may do")
	}
}

// Apply gives a command to the service.
func (s *State) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	tx := s.begin()
	reply, err := s.service.Apply(tx, c, cmd)
	checkOpen(tx)
	return reply, err
}

// Query gives a query to the service.
func (s *State) Query(c *raftonce.QueryContext, query []byte) ([]byte, error) {
	if querier, ok := s.service.(Querier); ok {
		tx := s.begin()
		reply, err := querier.Query(tx, c, query)
		checkOpen(tx)
		return reply, err
	}
	return nil, raftonce.ErrNoQuerier
}

// SessionOpened tells the service.
func (s *State) SessionOpened(c *raftonce.Context, session raftonce.Session) {
	if observer, ok := s.service.(SessionObserver); ok {
		tx := s.begin()
		observer.SessionOpened(tx, c, session)
		checkOpen(tx)
	}
}

// SessionEnded tells the service.
func (s *State) SessionEnded(c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	if observer, ok := s.service.(SessionObserver); ok {
		tx := s.begin()
		observer.SessionEnded(tx, c, session, why)
		checkOpen(tx)
	}
}

// VersionRaised tells the service.
func (s *State) VersionRaised(c *raftonce.Context, from uint64) {
	if observer, ok := s.service.(VersionObserver); ok {
		tx := s.begin()
		observer.VersionRaised(tx, c, from)
		checkOpen(tx)
	}
}
