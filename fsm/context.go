package fsm

import (
	"time"

	"github.com/raftonce/raftonce/internal/replica"
)

// Context is a service's view of the cluster during one call. It is valid only
// until that call returns, and only on its goroutine.
//
// What a service emits waits in the replicated state, so replaying the log
// sends nothing twice. Emitting never blocks, and copies its arguments. Only
// EffectOn can fail. If anything else that is emitted is over its size limit it is dropped, and
// the command's reply becomes a ServiceError that matches ErrTooLarge.
type Context replica.Invocation

func (c *Context) call() *replica.Invocation { return (*replica.Invocation)(c) }

// Now is the log's time, in UTC. It is the same on all replicas, and never
// decreases.
func (c *Context) Now() time.Time { return c.call().Now() }

// Index is that of the raft entry being applied. Many commands share an entry.
func (c *Context) Index() uint64 { return c.call().Index() }

// Version is the lowest Config.ServiceVersion among the members, as the log has
// it. Change what a command does only once it has reached the new version: all
// replicas then switch at the same entry. It never decreases.
func (c *Context) Version() uint64 { return c.call().Version() }

// Origin says where the command came from. A client cannot forge it.
func (c *Context) Origin() Origin {
	o := c.call().Origin()
	return Origin{Kind: OriginKind(o.Kind), Session: SessionID(o.Session), Service: o.Service, Link: o.Link}
}

// Offer sends msg to the cluster. It comes back through Apply in a later entry,
// once, and in the order offered. An error that Apply returns for it is logged
// and counted.
func (c *Context) Offer(msg []byte) { c.call().Offer(msg) }

// Schedule sets a timer, in place of any that this service has with the same
// key, of up to 256 bytes. When Now reaches at, msg comes back through Apply,
// once. Timers fire by time, and then in the order set.
//
// An entry fires at most 4,096 before its commands run, and none behind a large
// backlog of effects. So with a hard deadline, compare Now yourself.
func (c *Context) Schedule(key string, at time.Time, msg []byte) { c.call().Schedule(key, at, msg) }

// Cancel removes this service's timer with that key, and reports whether there
// was one.
func (c *Context) Cancel(key string) bool { return c.call().Cancel(key) }

// Send queues an event for a session, whose client gets it once and in order. It
// reports false, and keeps nothing, if the session has no subscription: it never
// made one, has closed it, has fallen too far behind, or has ended.
func (c *Context) Send(to SessionID, event []byte) bool { return c.call().Send(uint64(to), event) }

// Effect queues msg for the handler that does things outside the cluster. That
// runs on the leader, in order, and at least once for each effect. One that keeps
// failing holds up all others, and in the end every command; [Context.EffectOn] does not.
func (c *Context) Effect(msg []byte) { c.call().Effect(msg) }

// EffectOn queues an effect that is ordered within its lane only, which has a name of 1 to 256
// bytes. Lanes are handled side by side, and never hold up commands. If the lane is one of
// Config.Links, body goes to that cluster as a command, once.
//
// On an error it keeps nothing, and the service decides what to do; so call it before you change
// your state. The error matches ErrLaneFull or ErrTooLarge, or else says that the lane's name is
// empty or that the cluster has yet to reach format 2. It is the same on every replica.
func (c *Context) EffectOn(lane string, body []byte) error { return c.call().EffectOn(lane, body) }

// Origin is where a command came from.
type Origin struct {
	Kind    OriginKind
	Session SessionID // for FromSession
	Service int       // for FromService, FromTimer and FromEffect: the sender's position in its [Group]
	// Link, for FromSession, is the Name of the link that the command has come by, and empty for an
	// ordinary client. It is as trustworthy as any name: see Security.Authorize.
	Link string
}

// OriginKind is the kind of sender that a command has.
type OriginKind uint8

// The kinds of sender.
const (
	FromSession = OriginKind(replica.FromSession) // a client
	FromService = OriginKind(replica.FromService) // [Context.Offer]
	FromTimer   = OriginKind(replica.FromTimer)   // [Context.Schedule]
	FromNode    = OriginKind(replica.FromNode)    // Node.Apply
	FromEffect  = OriginKind(replica.FromEffect)  // Effect.Report
)

func (k OriginKind) String() string { return replica.OriginKind(k).String() }
