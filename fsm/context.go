package fsm

import (
	"time"

	"github.com/raftonce/raftonce/internal/replica"
)

// Context is a service's view of the cluster during one call. It is valid only
// until that call returns, and only on its goroutine.
//
// What a service emits waits in the replicated state, so replaying the log
// sends nothing twice. Emitting neither blocks nor fails, and copies its
// arguments. If something emitted is over its size limit it is dropped, and
// the command's reply becomes a ServiceError that matches ErrTooLarge.
type Context replica.Call

func (c *Context) call() *replica.Call { return (*replica.Call)(c) }

// Now is the log's time, in UTC. It is the same on all replicas, and never
// decreases.
func (c *Context) Now() time.Time { return c.call().Now() }

// Index is that of the raft entry being applied. Many commands share an entry.
func (c *Context) Index() uint64 { return c.call().Index() }

// Origin says where the command came from. A client cannot forge it.
func (c *Context) Origin() Origin {
	o := c.call().Origin()
	return Origin{Kind: OriginKind(o.Kind), Session: SessionID(o.Session), Service: o.Service}
}

// Offer sends msg to the cluster. It comes back through Apply in a later entry,
// once, and in the order offered. An error that Apply returns for it is logged
// and counted.
func (c *Context) Offer(msg []byte) { c.call().Offer(msg) }

// SessionID identifies a session: it is the session's epoch. Each is higher
// than all before it, so it can serve as a fencing token.
type SessionID uint64

// Origin is where a command came from.
type Origin struct {
	Kind    OriginKind
	Session SessionID // for FromSession
	Service int       // for FromService and FromTimer: the sender's position in its [Group]
}

// OriginKind is the kind of sender that a command has.
type OriginKind uint8

// The kinds of sender.
const (
	FromSession = OriginKind(replica.FromSession) // a client
	FromService = OriginKind(replica.FromService) // [Context.Offer]
	FromTimer   = OriginKind(replica.FromTimer)   // Context.Schedule
	FromNode    = OriginKind(replica.FromNode)    // Node.Apply
)

func (k OriginKind) String() string { return replica.OriginKind(k).String() }
