package wire

// Protocol is the highest that this release speaks between a client and a node.
// Protocol 2 adds [Confirm].
const Protocol = 2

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

	// Format is, between nodes and to an operator, the highest format that the node
	// reads. A client gives its highest protocol here, and the node answers with the one
	// that they will speak. The first release gives 0 for that, which means protocol 1.
	Format uint64

	// The rest is set by nodes only, and Addr only by those that speak raft.
	Addr           string
	Admission      uint64 // the index of the entry that added this incarnation of ID
	ServiceVersion uint64

	// Descendant is the node's true cluster, if Cluster is one that it was restored from.
	// It is left out when zero, and protocol 1 does not have it.
	Descendant [16]byte
}

func (h *Hello) code(c *coder) {
	bounded(c, &h.Purpose, lastPurpose)
	c.string(&h.ID, MaxLabel)
	c.id(&h.Cluster)
	c.string(&h.Addr, MaxText)
	c.uint(&h.Admission)
	c.uint(&h.Format)
	c.uint(&h.ServiceVersion)
	if h.Descendant != [16]byte{} || (c.decoding && len(c.buf) > 0) {
		c.id(&h.Descendant)
		c.require(h.Descendant != [16]byte{}, "trailing bytes")
	}
}

// Confirms reports whether, with the sender of this hello, the side that dialled must show that
// it is no recording: a client by [Confirm], and a node's raft by answering a challenge.
func (h Hello) Confirms() bool { return h.Format >= 2 }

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
