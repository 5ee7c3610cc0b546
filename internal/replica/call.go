package replica

import (
	"time"

	"github.com/raftonce/raftonce/internal/outcome"
)

// OriginKind is the kind of sender that a command has.
type OriginKind uint8

// Package fsm documents these.
const (
	FromSession OriginKind = iota + 1
	FromService
	FromTimer
	FromNode
)

func (k OriginKind) String() string {
	if k > FromNode {
		k = 0
	}
	return [...]string{"unknown", "session", "service", "timer", "node"}[k]
}

// Origin is where a command came from.
type Origin struct {
	Kind    OriginKind
	Session uint64
	Service int
}

func (o Origin) hasCaller() bool { return o.Kind == FromSession || o.Kind == FromNode }

// Call is one call of the service: what it may know, and where its emissions go.
type Call struct {
	state   *state
	result  *Result
	origin  Origin
	service int   // the position, in its group, of the service that is running
	dropped error // the first emission that was over a limit
}

func (m *Machine) startCall(origin Origin) *Call {
	m.call = Call{state: m.state, result: m.result, origin: origin}
	return &m.call
}

// Now is the log's time.
func (c *Call) Now() time.Time { return time.Unix(0, c.state.Now).UTC() }

// Index is that of the entry being applied.
func (c *Call) Index() uint64 { return c.state.Index }

// Version is the lowest service version among the members.
func (c *Call) Version() uint64 { return c.state.Versions.Service }

// Origin is where the command came from.
func (c *Call) Origin() Origin { return c.origin }

// Enter says which service of a group is about to run.
func (c *Call) Enter(service int) { c.service = service }

// fits reports whether something may be emitted. An emission cannot fail, so
// one that is over its limit fails the command instead.
func (c *Call) fits(what string, size, limit int) bool {
	if size > limit {
		c.drop(outcome.TooLarge("dropped "+what, size, limit))
	}
	return size <= limit
}

func (c *Call) drop(why error) {
	if c.dropped == nil {
		c.dropped = why
	}
}
