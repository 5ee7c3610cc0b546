package wire

// Purpose is what a connection is for.
type Purpose uint8

// The values are sent: new ones go last.
const (
	ForClient   Purpose = iota + 1 // Messages follow
	ForRaft                        // hashicorp/raft's own protocol follows
	ForPeer                        // one request of another node follows, in JSON
	ForOperator                    // one request of an operator follows, in JSON
	lastPurpose = iota
)

// Hello is what each side says of itself in a handshake. The side that accepts
// repeats the purpose.
type Hello struct {
	Purpose Purpose
	ID      string   // empty for a client
	Cluster [16]byte // zero if not known

	// The rest is set by nodes only, and Addr only by those that speak raft.
	Addr           string
	Admission      uint64 // the index of the entry that added this incarnation of ID
	Format         uint64 // the highest that it reads
	ServiceVersion uint64
}

func (h *Hello) code(c *coder) {
	bounded(c, &h.Purpose, lastPurpose)
	c.string(&h.ID, MaxLabel)
	c.id(&h.Cluster)
	c.string(&h.Addr, MaxText)
	c.uint(&h.Admission)
	c.uint(&h.Format)
	c.uint(&h.ServiceVersion)
}

// Encode returns the content of a handshake.
func (h Hello) Encode() []byte {
	encoded, _ := encode(nil, &h) // the other side names what is out of bounds
	return encoded
}

// DecodeHello is the inverse of [Hello.Encode].
func DecodeHello(b []byte) (Hello, error) {
	var h Hello
	err := decode(b, &h)
	return h, err
}
