package wire

// Purpose is what a connection is for.
type Purpose uint8

// The values are sent: new ones go last.
const (
	ForClient   Purpose = iota + 1 // Messages follow
	ForRaft                        // hashicorp/raft's own protocol follows
	lastPurpose = iota
)

// Hello is what each side says of itself in a handshake. The side that accepts
// repeats the purpose.
type Hello struct {
	Purpose Purpose
	ID      string // empty for a client
}

func (h *Hello) code(c *coder) {
	bounded(c, &h.Purpose, lastPurpose)
	c.string(&h.ID, MaxLabel)
}

// Encode returns the content of a handshake.
func (h Hello) Encode() []byte { return encode(nil, &h) }

// DecodeHello is the inverse of [Hello.Encode].
func DecodeHello(b []byte) (Hello, error) {
	var h Hello
	err := decode(b, &h)
	return h, err
}
