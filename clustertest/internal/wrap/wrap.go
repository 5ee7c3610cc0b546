// Package wrap lets the kit put a service inside one of its own.
package wrap

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/raftonce/raftonce"
)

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

// VersionRaised passes the call on.
func (i Inner) VersionRaised(c *raftonce.Context, from uint64) {
	if observer, ok := i.Service.(raftonce.VersionObserver); ok {
		observer.VersionRaised(c, from)
	}
}

// Keep returns outer, which is a Durable if inner, the service within it, is one.
func Keep(outer, inner raftonce.Service) raftonce.Service {
	if durable, ok := inner.(raftonce.Durable); ok {
		return kept{Inner{outer}, durable}
	}
	return outer
}

type kept struct {
	Inner
	raftonce.Durable
}

// Release closes the database of a Durable, if it can be.
func Release(service raftonce.Service) error {
	if database, ok := service.(interface {
		raftonce.Durable
		io.Closer
	}); ok {
		return database.Close()
	}
	return nil
}

// Bytes returns what a view of the service writes.
func Bytes(service raftonce.Service) ([]byte, error) {
	view, err := service.Snapshot()
	if err == nil && view == nil {
		err = errors.New("neither a view nor an error")
	}
	if err != nil {
		return nil, fmt.Errorf("the service's Snapshot: %w", err)
	}
	var b bytes.Buffer
	_, err = view.WriteTo(&b)
	return b.Bytes(), errors.Join(err, Close(view))
}
