package fsm

import (
	"time"

	"github.com/raftonce/raftonce/internal/replica"
)

// Querier is a [Service] that answers reads.
type Querier interface {
	// Query runs on one node alone, and never beside Apply. It must change
	// nothing. It may reuse the reply's memory in a later call, and must not keep c.
	Query(c *QueryContext, query []byte) ([]byte, error)
}

// QueryContext is a service's view of the cluster during one query.
type QueryContext replica.Invocation

func (c *QueryContext) call() *replica.Invocation { return (*replica.Invocation)(c) }

// Now is the log's time at the last entry applied.
func (c *QueryContext) Now() time.Time { return c.call().Now() }

// Index is that of the last entry applied.
func (c *QueryContext) Index() uint64 { return c.call().Index() }

// Session is the one that asks.
func (c *QueryContext) Session() SessionID { return SessionID(c.call().Origin().Session) }
