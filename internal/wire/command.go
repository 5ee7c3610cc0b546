package wire

import "iter"

// Command is one numbered request of a session.
type Command struct {
	Body []byte

	Op          Op
	Deadline    int64  // in Unix nanoseconds, or 0 for none
	Cursor      []byte // nil for none; it may be empty
	Key         []byte // empty for none
	Fingerprint []byte // if not empty, stands for Body in comparing two uses of Key

	// Expect, unless it is nil, makes this a link's command. That runs only if its name has
	// this cursor, and sets its own Cursor only if it runs. It needs format 2.
	Expect []byte

	// Refusal, if it is not OK, makes this a stand-in for a command that the
	// leader would not take, with the reason in Body. The stand-in goes through
	// the log, because only the log knows whether an earlier copy has applied,
	// and because the number must be used up.
	Refusal Status
}

// Op is what a command asks for. Those of the library are numbered with the
// session's others, so that they too happen once and in order.
type Op uint8

// The values are stored: new ones go last.
const (
	Apply Op = iota // give Body to the service
	Subscribe
	Unsubscribe
	DeleteName
	SetCursor // and nothing else; it is a link's first
	lastOp    = iota - 1
)

// Each optional field of a Command has a bit in its first number.
const (
	hasRefusal = 1 << iota
	hasKey
	hasFingerprint
	hasCursor
	hasDeadline
	hasOp
	hasExpect
	allFields = 1<<iota - 1
)

func (m *Command) fields() (bits int) {
	if m.Refusal != OK {
		bits |= hasRefusal
	}
	if len(m.Key) > 0 {
		bits |= hasKey
	}
	if len(m.Fingerprint) > 0 {
		bits |= hasFingerprint
	}
	if m.Cursor != nil {
		bits |= hasCursor
	}
	if m.Deadline != 0 {
		bits |= hasDeadline
	}
	if m.Op != Apply {
		bits |= hasOp
	}
	if m.Expect != nil {
		bits |= hasExpect
	}
	return bits
}

// IsBare reports whether the command is its Body and nothing else.
func (m *Command) IsBare() bool { return m.fields() == 0 }

// Clone returns a command that shares no memory with m.
func (m *Command) Clone() (clone Command) {
	clone.code(&coder{buf: m.Encode(), decoding: true})
	return clone
}

func (m *Command) code(c *coder) {
	bits := m.fields()
	bounded(c, &bits, allFields)
	if bits&hasRefusal != 0 {
		bounded(c, &m.Refusal, lastStatus)
	}
	if bits&hasKey != 0 {
		c.bytes(&m.Key, MaxLabel)
	}
	if bits&hasFingerprint != 0 {
		c.bytes(&m.Fingerprint, MaxLabel)
	}
	if bits&hasCursor != 0 {
		c.cursor(&m.Cursor)
	}
	if bits&hasDeadline != 0 {
		c.int(&m.Deadline)
	}
	if bits&hasOp != 0 {
		bounded(c, &m.Op, lastOp)
	}
	if bits&hasExpect != 0 {
		c.cursor(&m.Expect)
	}
	c.bytes(&m.Body, MaxMessage)
	c.require(bits == m.fields(), "an optional field is present but empty")
}

func (c *coder) cursor(v *[]byte) {
	if c.bytes(v, MaxCursor); *v == nil {
		*v = []byte{}
	}
}

// IsLinks reports whether only a link would send the command, and only format 2 has it.
func (m *Command) IsLinks() bool { return m.Expect != nil || m.Op == SetCursor }

// Encode returns the command in the form that [Commands.Add] takes, in memory of its own.
func (m *Command) Encode() []byte { return m.Append(make([]byte, 0, m.Room())) }

// Room is enough for the command's encoding, as a rule.
func (m *Command) Room() int {
	return len(m.Body) + len(m.Key) + len(m.Fingerprint) + len(m.Cursor) + len(m.Expect) + 16
}

// Append appends the command's encoding to buf.
func (m *Command) Append(buf []byte) []byte {
	if m.IsBare() && len(m.Body) < shortBody {
		return append(append(buf, 0, byte(len(m.Body))), m.Body...)
	}
	c := coder{buf: buf}
	m.code(&c)
	return c.buf
}

// Commands is a run of commands, kept encoded so that a leader can move it from
// a frame to an entry in one copy. Decoding checks every command in it.
type Commands struct {
	n   int
	raw []byte
}

// Len is the number of commands.
func (l Commands) Len() int { return l.n }

// Size is their encoded size.
func (l Commands) Size() int { return len(l.raw) }

// Add appends the result of [Command.Encode].
func (l *Commands) Add(encoded []byte) {
	l.n++
	l.raw = append(l.raw, encoded...)
}

// Reset empties the run, and keeps its memory.
func (l *Commands) Reset() { l.n, l.raw = 0, l.raw[:0] }

// All yields the commands in order, with their positions.
func (l Commands) All() iter.Seq2[int, Command] {
	return func(yield func(int, Command) bool) {
		c := coder{buf: l.raw, decoding: true}
		for i := range l.n {
			if !yield(i, c.takeCommand()) {
				return
			}
		}
	}
}

func (l *Commands) code(c *coder) {
	bounded(c, &l.n, MaxWindow)
	if !c.decoding {
		c.buf = append(c.buf, l.raw...)
		return
	}
	start := c.buf
	c.skipCommands(l.n)
	if size := len(start) - len(c.buf); size > 0 {
		l.raw = start[:size:size]
	}
}

// check holds commands that were encoded earlier to the decoder's bounds.
func (l *Commands) check(c *coder) {
	reader := coder{buf: l.raw, decoding: true}
	reader.skipCommands(l.n)
	c.require(reader.err == nil && len(reader.buf) == 0, "a command is out of bounds")
}

func (c *coder) skipCommands(n int) {
	for i := 0; i < n && c.err == nil; i++ {
		if _, ok := c.takeShort(); !ok {
			new(Command).code(c)
		}
	}
}

// takeCommand decodes the next command.
func (c *coder) takeCommand() (m Command) {
	var ok bool
	if m.Body, ok = c.takeShort(); !ok {
		m.code(c)
	}
	return m
}

// Split appends each command, still encoded, to parts.
func (l Commands) Split(parts [][]byte) [][]byte {
	c := coder{buf: l.raw, decoding: true}
	for range l.n {
		start := c.buf
		c.skipCommands(1)
		parts = append(parts, start[:len(start)-len(c.buf)])
	}
	return parts
}

// CommandOf decodes a part that [Commands.Split] has given, and which is thus known to be sound.
func CommandOf(part []byte) Command { return (&coder{buf: part, decoding: true}).takeCommand() }

// Cut returns the first n commands and the rest. They share l's memory, but
// adding to either leaves l as it is.
func (l Commands) Cut(n int) (first, rest Commands) {
	c := coder{buf: l.raw, decoding: true}
	c.skipCommands(n)
	size := len(l.raw) - len(c.buf)
	return Commands{n, l.raw[:size:size]}, Commands{l.n - n, l.raw[size:len(l.raw):len(l.raw)]}
}
