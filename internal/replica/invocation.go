package replica

import (
	"fmt"
	"strconv"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// OriginKind is the kind of sender that a command has.
type OriginKind uint8

// Package fsm documents these.
const (
	FromSession OriginKind = iota + 1
	FromService
	FromTimer
	FromNode
	FromEffect
)

func (k OriginKind) String() string {
	if k > FromEffect {
		k = 0
	}
	return [...]string{"unknown", "session", "service", "timer", "node", "effect"}[k]
}

// Origin is where a command came from.
type Origin struct {
	Kind    OriginKind
	Session uint64
	Service int
	Timer   string // its key
	Link    string // its name
}

func (o Origin) String() string {
	if o.Link != "" {
		return "link " + strconv.Quote(o.Link)
	}
	return o.Kind.String()
}

// hasCaller is false for a link, which drops its replies.
func (o Origin) hasCaller() bool {
	return (o.Kind == FromSession && o.Link == "") || o.Kind == FromNode
}

// Invocation is one call of the service: what it may know, and where its emissions go.
type Invocation struct {
	state   *state
	result  *Result
	wall    int64 // the entry's
	origin  Origin
	owner   wire.Owner // the service that is running
	entered int        // the position that a group entered last, which format 1 takes for that service
	dropped error      // the first emission that was over a limit

	trace func(Trace) // or nil

	switching bool   // VersionRaised has not returned
	open      bool   // Apply has not returned
	message   []byte // what it was given, while it is open
}

// BareInvocation returns a session's call that belongs to no machine: its time stands still,
// and what is emitted on it is dropped. With it, tests run a service as a plain FSM.
func BareInvocation(index uint64) *Invocation {
	return &Invocation{state: &state{Head: wire.Head{Index: index}}, origin: Origin{Kind: FromSession}, owner: wire.Outermost}
}

// Now is the log's time.
func (c *Invocation) Now() time.Time { return time.Unix(0, c.state.Now).UTC() }

// Index is that of the entry being applied.
func (c *Invocation) Index() uint64 { return c.state.Index }

// Version is the lowest service version among the members.
func (c *Invocation) Version() uint64 { return c.state.Versions.Service }

// Origin is where the command came from.
func (c *Invocation) Origin() Origin { return c.origin }

// As runs f as the service at a position of the group that is running.
func (c *Invocation) As(position int, f func()) {
	group := c.owner
	c.owner, c.entered = group.Member(position), position
	f()
	c.owner = group
}

// running is the service that an emission belongs to, by the log's format.
func (c *Invocation) running() wire.Owner {
	if c.state.Versions.Format < 2 {
		return wire.Owner(c.entered)
	}
	return c.owner
}

// fits reports whether something may be emitted. An emission cannot fail, so
// one that is over its limit fails the command instead.
func (c *Invocation) fits(what string, size, limit int) bool {
	if size > limit {
		c.drop(wire.TooLarge("dropped "+what, size, limit))
	}
	return size <= limit
}

func (c *Invocation) drop(why error) {
	if c.dropped == nil {
		c.dropped = why
	}
}

// explain adds to a panic of Apply what it was given. The entry shows a command,
// but not an offer or a timer.
func (c *Invocation) explain(panicked error) error {
	const shown = 200
	o, size := c.origin, len(c.message)
	switch {
	case c.switching:
		return fmt.Errorf("%w, at the switch to service version %d; mend that migration, and start every node on the mended release "+
			"with the same version and its data as it is", panicked, c.state.Versions.Service)
	case !c.open:
		return panicked
	case o.Kind == FromTimer:
		return fmt.Errorf("%w, at the timer %q of service %d, whose message has %d bytes: %.*q", panicked, o.Timer, o.Service, size, shown, c.message)
	case o.Kind == FromService:
		return fmt.Errorf("%w, at an offer of service %d, which has %d bytes: %.*q", panicked, o.Service, size, shown, c.message)
	case o.Kind == FromEffect:
		return fmt.Errorf("%w, at the report of an effect of service %d, which has %d bytes: %.*q", panicked, o.Service, size, shown, c.message)
	case o.Kind == FromSession:
		return fmt.Errorf("%w, at a command of session %d", panicked, o.Session)
	}
	return panicked
}
