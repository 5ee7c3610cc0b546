package wire

// Status says how a command was decided.
type Status uint8

// The values are stored: new ones go last.
const (
	OK               Status = iota
	Failed                  // the service returned an error
	FailedTooLarge          // it applied, but what it returned or emitted was over a limit
	RefusedTooLarge         // it did not apply
	KeyReused               // likewise
	KeysFull                // likewise
	Nothing                 // a wrapped FSM returned nil
	Coded                   // a wrapped FSM returned what its codec made Body of
	FailedUnstorable        // a wrapped FSM returned what could not be stored
	Rejected                // it did not apply: the leader would not take it
	DeadlinePassed          // it did not apply
	NoName                  // it did not apply: it has a cursor, and its session has no name
	NoQuerier               // the service answers no queries
	Overtaken               // it did not apply: a restore emptied the key table while it was on its way
	CursorMoved             // it did not apply: it is a link's, and its name has another cursor than it expects
	lastStatus       = iota - 1
)

// ReplayedFormat is the first in which a window stores [Reply].Replayed.
const ReplayedFormat = 2

// replayedMark goes before a reply that a key had stored. It is no Status.
const replayedMark = 0x7f

const maxReply = MaxMessage + 32

// Reply is the decision on a command. Its encoding is what a window stores and
// an ack carries.
type Reply struct {
	Status Status
	Code   int64  // only if Failed
	Body   []byte // the service's reply if OK, and otherwise the error's text

	// Replayed says that the command's key had run before. It needs format 2 in a window, and protocol 2 in an ack.
	Replayed bool
	// Untouched says that the service did not know the command, and did nothing. It is not encoded.
	Untouched bool
}

func (r *Reply) code(c *coder) {
	bounded(c, &r.Status, lastStatus)
	if r.Status == Failed {
		c.int(&r.Code)
	}
	c.bytes(&r.Body, MaxMessage)
}

// Encode returns the reply in memory of its own.
func (r Reply) Encode() []byte { return r.Append(make([]byte, 0, r.Room())) }

// Room is enough for the reply's encoding, unless it has a large Code.
func (r Reply) Room() int { return len(r.Body) + 6 }

// Append appends the reply's encoding to buf.
func (r Reply) Append(buf []byte) []byte {
	if r.Replayed {
		buf = append(buf, replayedMark)
	}
	if r.Status == OK && len(r.Body) < shortBody {
		return append(append(buf, 0, byte(len(r.Body))), r.Body...)
	}
	c := coder{buf: buf}
	r.code(&c)
	return c.buf
}

// DecodeReply is the inverse of [Reply.Encode].
func DecodeReply(b []byte) (Reply, error) {
	own := AsFirst(b)
	r, c := Reply{Replayed: len(own) < len(b)}, coder{buf: own, decoding: true}
	if body, ok := c.takeShort(); ok {
		r.Body = body
	} else {
		r.code(&c)
	}
	c.require(len(c.buf) == 0, "trailing bytes")
	return r, c.err
}

// AsReplayed returns an encoded reply with Replayed set.
func AsReplayed(encoded []byte) []byte { return append([]byte{replayedMark}, encoded...) }

// AsFirst returns an encoded reply without that.
func AsFirst(encoded []byte) []byte {
	if len(encoded) > 0 && encoded[0] == replayedMark {
		return encoded[1:]
	}
	return encoded
}
