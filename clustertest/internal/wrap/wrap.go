// Package wrap lets the kit put a service inside one of its own.
package wrap

import "github.com/raftonce/raftonce"

// Inner has every optional method that a service can have, and behaves as the
// library would where its Service lacks one. Embedding a Service alone would
// hide them.
type Inner struct{ raftonce.Service }

// Query passes the call on.
func (i Inner) Query(c *raftonce.QueryContext, query []byte) ([]byte, error) {
	if querier, ok := i.Service.(raftonce.Querier); ok {
		return querier.Query(c, query)
	}
	return nil, raftonce.ErrNoQuerier
}

// SessionOpened passes the call on.
func (i Inner) SessionOpened(c *raftonce.Context, s raftonce.Session) {
	if observer, ok := i.Service.(raftonce.SessionObserver); ok {
		observer.SessionOpened(c, s)
	}
}

// SessionEnded passes the call on.
func (i Inner) SessionEnded(c *raftonce.Context, s raftonce.Session, why raftonce.EndReason) {
	if observer, ok := i.Service.(raftonce.SessionObserver); ok {
		observer.SessionEnded(c, s, why)
	}
}
