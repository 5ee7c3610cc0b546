package replica

import "reflect"

// Trace is a value that a typed service has taken or made. By these, the test kit can name a field.
type Trace struct {
	Role  Role
	Name  string // of its command or message
	Type  reflect.Type
	Value []byte // encoded; it lasts only for the call
}

// Role is what a value is to a service.
type Role string

// The roles.
const (
	Taken   Role = "command"
	Replied Role = "reply to"
	Emitted Role = "message"
)

// Trace has each called with those of later entries.
func (m *Machine) Trace(each func(Trace)) { m.judge.trace = each }

// Trace tells of a value, if anyone listens.
func (c *Invocation) Trace(t Trace) {
	if c.trace != nil {
		c.trace(t)
	}
}
