package wire

import (
	"math"
	"time"
)

// Message is the content of one frame between a client and a node.
type Message interface {
	value
	messageKind() uint8
}

// Open asks for a new session. It is a first message, and a log record.
type Open struct {
	ID       [16]byte
	Name     string
	Expected uint64 // the epoch of the name's latest holder, or 0
}

// Resume carries a session on over a new connection. It is a first message,
// and a log record.
type Resume struct {
	Session
	Floor uint64
	Name  string // so that a client can be told that it was fenced
}

// Confirm follows a Welcome in protocol 2, and shows that the client has read it. A
// conversation that is delivered again after its session has ended opens a new
// session, with another epoch; so its Confirm is wrong, and its commands do not run.
type Confirm struct {
	Epoch uint64
}

// Session identifies a session.
type Session struct {
	ID    [16]byte
	Epoch uint64
}

// EventFloor says that a client has the events of a subscription through a number.
type EventFloor struct {
	Subscription uint64 // the number of the command that made it, or 0 for none
	Floor        uint64
}

// Max returns the later of two floors.
func (f EventFloor) Max(g EventFloor) EventFloor {
	if g.Subscription > f.Subscription || (g.Subscription == f.Subscription && g.Floor > f.Floor) {
		return g
	}
	return f
}

// Batch carries commands First, First+1 and so on, if any.
type Batch struct {
	Floor    uint64
	Events   EventFloor
	First    uint64
	Commands Commands
}

// Ping renews the session and asks for a Pong.
type Ping struct {
	Floor  uint64
	Events EventFloor
}

// Query asks for a read, after the session's commands through After.
type Query struct {
	Number uint64
	After  uint64
	Body   []byte
}

// Goodbye ends the session. The answer is Ended.
type Goodbye struct{}

// Redirect answers a first message on a node that does not lead.
type Redirect struct {
	Leader  string // empty if none is known
	Members []string
}

// Welcome answers a first message once it has applied.
type Welcome struct {
	Epoch    uint64
	TTL      time.Duration
	Patience time.Duration // how long a silent leader is worth waiting for
	Members  []string
	Cursor   []byte // of the session's name

	MaxMessageBytes int
	// The credit: a client sends nothing new while this much awaits an ack.
	WindowCommands int
	WindowBytes    int
}

// Acks carries the encoded replies to commands First, First+1 and so on.
type Acks struct {
	First   uint64
	Replies [][]byte
}

// Taken answers an Open whose Expected was wrong.
type Taken struct {
	Epoch uint64
}

// Answer carries the encoded reply to a Query. Answers come in order.
type Answer struct {
	Number uint64
	Reply  []byte
}

// Events carries events First, First+1 and so on.
type Events struct {
	Subscription uint64
	First        uint64
	Events       [][]byte
	Overflowed   bool // the subscription ends after these
}

// Rewind says that the window was full: send again from the floor.
type Rewind struct{}

// Pong answers a Ping.
type Pong struct {
	Members []string // empty unless they have changed
}

// Ended says that the session is over, or could not be opened.
type Ended struct {
	Reason Reason
}

// Reason is why a client has no session.
type Reason uint8

// The values are sent: new ones go last.
const (
	Closed Reason = iota + 1
	Expired
	Restored // the cluster's state went back to before what the client has seen
	TooManySessions
	NotEnabled
	Fenced
	Evicted // by an operator
	Denied
	lastReason = iota
)

func (r Reason) String() string {
	names := [lastReason + 1]string{"", "closed", "expired", "restored", "too many sessions", "not enabled", "fenced", "evicted", "denied"}
	if r == 0 || r > lastReason {
		return "unknown"
	}
	return names[r]
}

func (*Open) messageKind() uint8     { return 1 }
func (*Resume) messageKind() uint8   { return 2 }
func (*Batch) messageKind() uint8    { return 3 }
func (*Ping) messageKind() uint8     { return 4 }
func (*Goodbye) messageKind() uint8  { return 5 }
func (*Query) messageKind() uint8    { return 6 }
func (*Confirm) messageKind() uint8  { return 7 }
func (*Redirect) messageKind() uint8 { return 32 }
func (*Welcome) messageKind() uint8  { return 33 }
func (*Acks) messageKind() uint8     { return 34 }
func (*Rewind) messageKind() uint8   { return 35 }
func (*Pong) messageKind() uint8     { return 36 }
func (*Ended) messageKind() uint8    { return 37 }
func (*Taken) messageKind() uint8    { return 38 }
func (*Answer) messageKind() uint8   { return 39 }
func (*Events) messageKind() uint8   { return 40 }

func newMessage[T any, P interface {
	*T
	Message
}]() Message {
	return P(new(T))
}

var messages = newFamily(Message.messageKind,
	newMessage[Open], newMessage[Resume], newMessage[Batch], newMessage[Ping], newMessage[Goodbye], newMessage[Query], newMessage[Confirm],
	newMessage[Redirect], newMessage[Welcome], newMessage[Acks], newMessage[Rewind], newMessage[Pong], newMessage[Ended],
	newMessage[Taken], newMessage[Answer], newMessage[Events],
)

func (m *Open) code(c *coder) {
	c.id(&m.ID)
	c.string(&m.Name, MaxLabel)
	c.uint(&m.Expected)
}

func (m *Session) code(c *coder) {
	c.id(&m.ID)
	c.uint(&m.Epoch)
}

func (m *Resume) code(c *coder) {
	m.Session.code(c)
	c.uint(&m.Floor)
	c.string(&m.Name, MaxLabel)
}

func (f *EventFloor) code(c *coder) {
	c.uint(&f.Subscription)
	c.uint(&f.Floor)
}

func (m *Batch) code(c *coder) {
	// The bound holds for its last number, and so for any part that is cut from it.
	m.codeThrough(c, math.MaxUint64-MaxWindow)
}

func (m *Batch) codeThrough(c *coder, lastNumber uint64) {
	c.uint(&m.Floor)
	m.Events.code(c)
	c.uint(&m.First)
	m.Commands.code(c)
	c.require(m.First > 0 || m.Commands.n == 0, "sequence numbers start at 1")
	c.require(m.First <= lastNumber-uint64(m.Commands.n), "sequence number out of range")
}

func (m *Ping) code(c *coder) {
	c.uint(&m.Floor)
	m.Events.code(c)
}

func (m *Query) code(c *coder) {
	c.uint(&m.Number)
	c.uint(&m.After)
	c.bytes(&m.Body, MaxMessage)
}

func (m *Answer) code(c *coder) {
	c.uint(&m.Number)
	c.bytes(&m.Reply, maxReply)
}

func (m *Events) code(c *coder) {
	c.uint(&m.Subscription)
	c.uint(&m.First)
	c.replies(&m.Events)
	c.bool(&m.Overflowed)
}

func (c *coder) addresses(v *[]string) {
	list(c, v, MaxMembers, func(addr *string) { c.string(addr, MaxText) })
}

func (m *Redirect) code(c *coder) {
	c.string(&m.Leader, MaxText)
	c.addresses(&m.Members)
}

func (m *Welcome) code(c *coder) {
	c.uint(&m.Epoch)
	c.duration(&m.TTL)
	c.duration(&m.Patience)
	c.addresses(&m.Members)
	c.bytes(&m.Cursor, MaxCursor)
	bounded(c, &m.MaxMessageBytes, MaxMessage)
	bounded(c, &m.WindowCommands, MaxWindow)
	c.count(&m.WindowBytes)
	c.require(m.Epoch > 0 && m.TTL > 0 && m.Patience > 0 && m.WindowCommands > 0 && m.WindowBytes > 0, "a limit is zero")
}

func (m *Acks) code(c *coder) {
	c.uint(&m.First)
	c.replies(&m.Replies)
}

func (m *Confirm) code(c *coder) { c.uint(&m.Epoch) }
func (m *Taken) code(c *coder)   { c.uint(&m.Epoch) }
func (m *Pong) code(c *coder)    { c.addresses(&m.Members) }
func (m *Ended) code(c *coder)   { bounded(c, &m.Reason, lastReason) }
func (*Goodbye) code(*coder)     {}
func (*Rewind) code(*coder)      {}

// AppendMessage appends the encoding of m to buf.
func AppendMessage(buf []byte, m Message) []byte {
	buf, _ = messages.append(buf, m) // one that is out of bounds costs only its connection
	return buf
}

// DecodeMessage is the inverse of [AppendMessage].
func DecodeMessage(frame []byte) (Message, error) { return messages.decode(frame) }
